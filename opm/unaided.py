"""Answering without the oracle, and the training rows that prepare a network for that.

A *candidate* is an operation with the listed facts that it would read. The network judges every
candidate as it would an example, and the answer is true if it accepts any. Its reader supplies the
ids and the domain.
"""

import itertools
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from common.fit import Batch
from opm.inputs import CHUNK, encode, logits_of
from opm.oracle import Oracle
from opm.task.notation import FACT_TOKENS, read_statements, tokenise
from opm.task.terms import AIDS, STEPS, Operation
from opm.task.translation import observed_pairs

DECOYS = 0.5  # for each training example
CANDIDATES = 1 << 17  # judged in one call, which bounds the memory


def listed_facts(examples: pd.DataFrame) -> Tensor:
    """The tokens [example, fact, position] of every fact that the examples list."""
    texts = examples.filter(regex=r"^fact_\d+$")
    return torch.from_numpy(np.stack([tokenise(texts[name], FACT_TOKENS) for name in texts], 1))


def with_decoys(
    examples: pd.DataFrame, withheld: Collection[str], rng: np.random.Generator
) -> Batch:
    """The examples as training rows, followed by other candidates of theirs, labelled by the rules.

    No candidate is of a withheld pair. Each entity's id is the number in its name.
    """
    rows, listed = encode(examples), listed_facts(examples)
    source = torch.from_numpy(rng.permutation(len(listed))[: round(DECOYS * len(listed))])
    decoys = {key: value[source] for key, value in rows.items()}
    allowed = observed_pairs(withheld)[decoys["domain"].numpy()]
    decoys["operation"] = torch.from_numpy((rng.random(allowed.shape) + allowed).argmax(1))
    places = torch.from_numpy(rng.integers(listed.shape[1], size=(len(source), 2)))
    replaced = torch.from_numpy(rng.random((len(source), 2, 1)) < 0.5)
    decoys["facts"] = torch.where(replaced, listed[source[:, None], places], decoys["facts"])

    rows = with_read_ids({key: torch.cat([rows[key], decoys[key]]) for key in rows})
    return rows | {"label": Oracle()(rows, ()).argmax(1)}


def margins(model: Any, examples: pd.DataFrame) -> dict[str, Tensor]:
    """The margin of true over false [example], for each of `AIDS`."""
    rows, reader = with_read_ids(encode(examples)), getattr(model, "reader", None)
    logits = logits_of(model, rows)
    selected = [(operation, 0, 1) for operation in Operation]
    listed = {"query": rows["query"], "facts": listed_facts(examples)}
    every = [
        (operation, facts[0], facts[-1])
        for operation in Operation
        for facts in itertools.permutations(range(listed["facts"].shape[1]), STEPS[operation])
    ]
    by_aid = (
        logits[:, 1] - logits[:, 0],
        _best_margin(model, rows, selected),
        _best_margin(model, with_read_ids(rows, reader), selected),
        _best_margin(model, with_read_ids(listed, reader), every),
    )
    return dict(zip(AIDS, by_aid, strict=True))


@torch.no_grad()
def with_read_ids(rows: Batch, reader: Any = None) -> dict[str, Tensor]:
    """The rows with ids and a domain from their text. With no reader, the true grammar reads it."""

    def read(statements: Tensor) -> tuple[Tensor, Tensor]:
        if reader is None:
            exact = read_statements(statements.numpy())
            return torch.from_numpy(exact.names), torch.from_numpy(exact.domain)
        device = reader.head.weight.device
        chunks = [reader.read(chunk.to(device)) for chunk in statements.split(CHUNK[device.type])]
        ids, domain = (torch.cat(parts).cpu() for parts in zip(*chunks, strict=True))
        return ids, domain

    query_ids, domain = read(rows["query"])
    fact_ids = read(rows["facts"].flatten(0, 1))[0].unflatten(0, rows["facts"].shape[:2])
    return {**rows, "query_ids": query_ids, "fact_ids": fact_ids, "domain": domain}


def _best_margin(model: Any, rows: Batch, candidates: list[tuple[Operation, int, int]]) -> Tensor:
    """Each candidate is an operation, and the places of its first and last fact among the rows'."""
    table, best = torch.tensor(candidates), []
    for index in torch.arange(len(rows["query"])).split(CANDIDATES // len(table)):
        row, tried = index.repeat_interleave(len(table)), table.repeat(len(index), 1)
        batch = {key: rows[key][row] for key in ("query", "query_ids", "domain")}
        batch |= {key: rows[key][row[:, None], tried[:, 1:]] for key in ("facts", "fact_ids")}
        logits = logits_of(model, batch | {"operation": tried[:, 0]})
        best.append((logits[:, 1] - logits[:, 0]).view(len(index), -1).amax(1))
    return torch.cat(best)
