"""From stored text to the tensors that a model reads, and from a model to its logits."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from common.fit import Batch, Layout, Rows
from common.study import Dataset
from opm.examples import FACT_ID_COLUMNS, cell_numbers
from opm.notation import FACT_TOKENS, QUERY_TOKENS, tokenise
from opm.task import Operation

CHUNK = {"cpu": 512, "cuda": 16_384}  # rows in a forward pass


def encode(examples: pd.DataFrame) -> dict[str, Tensor]:
    """Only the selected facts are kept. A one-step example repeats its fact, and never reads it."""
    positions = examples[["evidence_0", "evidence_1"]].to_numpy(np.int64)
    positions = np.where(positions < 0, positions[:, :1], positions)
    listed = [examples[f"fact_{i}"].astype("category") for i in range(positions.max() + 1)]
    selected = (np.arange(len(examples))[:, None] + positions * len(examples)).ravel()
    facts = pd.Series(pd.api.types.union_categoricals(listed)[selected])
    domain, operation = np.divmod(cell_numbers(examples), len(Operation))
    arrays = {
        "query": tokenise(examples["query"], QUERY_TOKENS),
        "facts": tokenise(facts, FACT_TOKENS).reshape(-1, 2, FACT_TOKENS),
        "query_ids": examples[["query_a", "query_b"]].to_numpy(np.int64),
        "fact_ids": examples[FACT_ID_COLUMNS].to_numpy(np.int64).clip(min=0).reshape(-1, 2, 2),
        "domain": domain,
        "operation": operation,
    }
    if "label" in examples:
        arrays["label"] = examples["label"].to_numpy(np.int64)
    return {key: torch.from_numpy(array.copy()) for key, array in arrays.items()}


def load(data: Dataset, split: str) -> Batch:
    """A split as tensors, shared by all the cells that a worker trains on this data."""
    return _load(data, data.fingerprint, split)


@functools.lru_cache(maxsize=6)
def _load(data: Dataset, _fingerprint: str, split: str) -> Batch:
    return encode(data.read(split))


def cells_of(rows: Batch) -> Tensor:
    return rows["domain"] * len(Operation) + rows["operation"]


def logits_of(model: Any, rows: Batch) -> Tensor:
    """[row, 2] on the CPU, in the order of `rows`."""
    return by_cell(lambda *own: {"logits": model(*own)}, rows, model.device)["logits"]


@torch.no_grad()
def by_cell(
    run: Callable[[Batch, Layout], Batch], rows: Batch, device: torch.device
) -> dict[str, Tensor]:
    """What `run` gives for each row, when it is called on chunks that are grouped by cell."""
    cells = cells_of(rows)
    order = cells.argsort(stable=True)
    results = []
    for index in order.split(CHUNK[device.type]):
        present, sizes = cells[index].unique(return_counts=True)
        layout = tuple(
            Rows(cell // len(Operation), cell % len(Operation), size)
            for cell, size in zip(present.tolist(), sizes.tolist(), strict=True)
        )
        results.append(run({k: v[index].to(device) for k, v in rows.items()}, layout))
    back = order.argsort()
    return {key: torch.cat([own[key] for own in results]).cpu()[back] for key in results[0]}
