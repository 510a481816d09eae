"""Linear probes and activation patching in a fork, on unsealed examples with development owners.

All owners start alike, as in `NODE_`. The *deciding byte* is the first in which they differ, and
the *deciding position* is the one whose output predicts that byte of the answer.
"""

import itertools

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from owner_field.examples import FOLDS
from owner_field.model import ByteDecoder, as_bytes, tokenise

# A layer, a position in each row [example], and the states to put there [example, width].
Patch = tuple[int, Tensor, Tensor]


def inspect(
    model: ByteDecoder, untrained: ByteDecoder, examples: pd.DataFrame, taught: pd.DataFrame
) -> pd.DataFrame:
    """A row for each example, with a column for each byte's scores, each probe and each patch.

    The probes are also fitted on `untrained`, as their control.
    """
    tokens, starts = _encode(model, examples)
    answers = [*map(as_bytes, examples["answer"].tolist())]
    by_position = zip(*answers, *map(as_bytes, taught["answer"].tolist()), strict=False)
    shared = sum(itertools.takewhile(bool, (len({*values}) == 1 for values in by_position)))
    deciding = starts + shared - 1
    log_probabilities, states = _forward(model, tokens)
    columns = _byte_scores(log_probabilities, tokens, starts, len(answers[0]) + 1)
    rows = torch.arange(len(tokens))
    for name, layers in (("probe", states), ("untrained_probe", _forward(untrained, tokens)[1])):
        for layer, state in enumerate(layers):
            columns[f"{name}_{layer}"] = _probe(state[rows, deciding], tokens[rows, deciding + 1])
    return examples[["example"]].assign(**columns, **_patching(model, examples, taught, shared))


def _encode(model: ByteDecoder, examples: pd.DataFrame) -> tuple[Tensor, Tensor]:
    """The tokens [example, position], and the position at which each answer starts [example]."""
    batch = tokenise(examples)
    return batch["tokens"].to(model.device), batch["scored"].to(model.device).int().argmax(dim=1)


def _forward(
    model: ByteDecoder, tokens: Tensor, patch: Patch | None = None
) -> tuple[Tensor, list[Tensor]]:
    """Log-probabilities [example, position, byte], and the hidden states.

    There is one state [example, position, width] after the embedding and one after each layer.
    """
    states: list[Tensor] = []

    def visit(state: Tensor) -> Tensor:
        if patch and patch[0] == len(states):
            state = state.index_put((torch.arange(len(state)), patch[1]), patch[2])
        states.append(state)
        return state

    return model(tokens, tokens.shape[1], visit=visit)[0], states


def _byte_scores(
    log_probabilities: Tensor, tokens: Tensor, starts: Tensor, length: int
) -> dict[str, np.ndarray]:
    """The log-probability and rank of each byte of the right answer, under teacher forcing."""
    rows, columns = torch.arange(len(tokens)), {}
    for byte in range(length):
        candidates = log_probabilities[rows, starts + byte - 1]  # [example, byte]
        right = candidates[rows, tokens[rows, starts + byte]]
        rank = 1 + (candidates > right[:, None]).sum(dim=1)
        columns[f"log_probability_{byte}"] = right.cpu().numpy()
        columns[f"rank_{byte}"] = rank.float().cpu().numpy()
    return columns


def _probe(states: Tensor, owners: Tensor) -> np.ndarray:
    """Whether a linear probe, fitted on the other folds, reads each example's owner.

    `states` is [example, width], and `owners` holds the deciding bytes [example].
    """
    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    truth = owners.cpu().numpy()
    guesses = cross_val_predict(probe, states.cpu().numpy(), truth, cv=StratifiedKFold(FOLDS))
    return (guesses == truth).astype(np.float32)


def _patching(
    model: ByteDecoder, examples: pd.DataFrame, taught: pd.DataFrame, shared: int
) -> dict[str, np.ndarray]:
    """Whether the fork writes a donor's deciding byte when it is given one of the donor's states.

    An example's donor is the same record with a taught owner. The state is replaced either at the
    deciding byte in the prompt (the site `owner`) or at the deciding position (`deciding`).
    """
    records = [*zip(examples["prompt"].tolist(), examples["answer"].tolist(), strict=True)]
    taught_owners = np.resize(taught["answer"].unique(), len(examples)).tolist()
    donors = [
        (prompt.replace(owner, taught_owner), taught_owner)
        for (prompt, owner), taught_owner in zip(records, taught_owners, strict=True)
    ]
    tokens, starts = _encode(model, examples)
    donor_tokens, donor_starts = _encode(model, pd.DataFrame(donors, columns=["prompt", "answer"]))
    in_prompt = torch.tensor(
        [as_bytes(prompt).index(as_bytes(owner)) + shared for prompt, owner in records],
        device=model.device,
    )
    deciding, donor_deciding = starts + shared - 1, donor_starts + shared - 1
    sites = {"owner": (in_prompt, in_prompt), "deciding": (deciding, donor_deciding)}
    rows, columns = torch.arange(len(examples)), {}
    for layer, donor_states in enumerate(_forward(model, donor_tokens)[1]):
        for site, (position, donor_position) in sites.items():
            patch = layer, position, donor_states[rows, donor_position]
            written = _forward(model, tokens, patch)[0][rows, deciding].argmax(1)
            follows = written == donor_tokens[rows, donor_deciding + 1]
            columns[f"patch_{site}_{layer}"] = follows.float().cpu().numpy()
    return columns
