"""Looking inside a fork, on open examples with development owners.

The *deciding* position is the one that writes the first byte in which owners differ.
"""

import os

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from owner_field.examples import FOLDS
from owner_field.model import ByteDecoder, as_bytes, rows_of

Patch = tuple[int, Tensor, Tensor]  # a layer, a position in each row, and the states to put there


def inspect(model: ByteDecoder, examples: pd.DataFrame, taught: pd.DataFrame) -> pd.DataFrame:
    rows = {key: value.to(model.device) for key, value in rows_of(examples).items()}
    tokens, starts = rows["tokens"], rows["scored"].int().argmax(dim=1)
    answers = [*map(as_bytes, examples["answer"].tolist())]
    shared = len(os.path.commonprefix([*answers, *map(as_bytes, taught["answer"].tolist())]))  # noqa: RUF071
    deciding = starts + shared - 1
    scores, states = _run(model, tokens)
    columns = _by_byte(scores, tokens, starts, len(answers[0]) + 1)
    each = torch.arange(len(tokens))
    for layer, state in enumerate(states):
        columns[f"probe_{layer}"] = _probed(state[each, deciding], tokens[each, deciding + 1])
    return examples[["example"]].assign(**columns, **_patched(model, examples, taught, shared))


def _run(
    model: ByteDecoder, tokens: Tensor, patch: Patch | None = None
) -> tuple[Tensor, list[Tensor]]:
    """Log-probabilities at every position, and the states after the embedding and each layer."""
    states: list[Tensor] = []

    def visit(x: Tensor) -> Tensor:
        if patch and patch[0] == len(states):
            x = x.index_put((torch.arange(len(x)), patch[1]), patch[2])
        states.append(x)
        return x

    return model(tokens, tokens.shape[1], visit=visit)[0], states


def _by_byte(scores: Tensor, tokens: Tensor, starts: Tensor, length: int) -> dict[str, np.ndarray]:
    """The log-probability and rank of each right byte, given the right ones before it."""
    each, columns = torch.arange(len(tokens)), {}
    for byte in range(length):
        own = scores[each, starts + byte - 1]
        right = own[each, tokens[each, starts + byte]]
        columns[f"log_probability_{byte}"] = right.cpu().numpy()
        columns[f"rank_{byte}"] = (1 + (own > right[:, None]).sum(dim=1)).float().cpu().numpy()
    return columns


def _probed(states: Tensor, owners: Tensor) -> np.ndarray:
    """Whether a linear probe, fitted on the other folds, reads each example's owner."""
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    truth = owners.cpu().numpy()
    guesses = cross_val_predict(probe, states.cpu().numpy(), truth, cv=StratifiedKFold(FOLDS))
    return (guesses == truth).astype(np.float32)


def _patched(
    model: ByteDecoder, examples: pd.DataFrame, taught: pd.DataFrame, shared: int
) -> dict[str, np.ndarray]:
    """Whether one state from the same record with a taught owner makes the fork write that one."""
    owners = np.resize(taught["answer"].unique(), len(examples)).tolist()
    pairs = [*zip(examples["prompt"].tolist(), examples["answer"].tolist(), owners, strict=True)]
    donors = pd.DataFrame([(p.replace(a, o), o) for p, a, o in pairs], columns=["prompt", "answer"])
    own, other = (
        {key: value.to(model.device) for key, value in rows_of(table).items()}
        for table in (examples, donors)
    )
    each = torch.arange(len(examples))
    in_prompt = torch.tensor(
        [as_bytes(p).index(as_bytes(a)) + shared for p, a, _ in pairs], device=model.device
    )
    deciding, theirs = (rows["scored"].int().argmax(dim=1) + shared - 1 for rows in (own, other))
    columns = {}
    for layer, states in enumerate(_run(model, other["tokens"])[1]):
        for site, here, there in (("owner", in_prompt, in_prompt), ("deciding", deciding, theirs)):
            scores = _run(model, own["tokens"], (layer, here, states[each, there]))[0]
            follows = scores[each, deciding].argmax(1) == other["tokens"][each, theirs + 1]
            columns[f"patch_{site}_{layer}"] = follows.float().cpu().numpy()
    return columns
