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
from opm.task.examples import FACT_ID_COLUMNS, pair_numbers
from opm.task.notation import FACT_TOKENS, QUERY_TOKENS, tokenise
from opm.task.terms import Operation

CHUNK = {"cpu": 512, "cuda": 16_384}  # rows in a forward pass


def encode(examples: pd.DataFrame) -> dict[str, Tensor]:
    """Turn a table of examples into tensors, keeping only the facts that the oracle selected.

        query [row, position]   facts [row, step, position]   domain, operation, label [row]
        query_ids [row, 2]      fact_ids [row, step, 2]

    A one-step example repeats its fact as the second, which no model reads.
    """
    positions = examples[["evidence_0", "evidence_1"]].to_numpy(np.int64)
    positions = np.where(positions < 0, positions[:, :1], positions)
    listed = [examples[f"fact_{i}"].astype("category") for i in range(positions.max() + 1)]
    selected = (np.arange(len(examples))[:, None] + positions * len(examples)).ravel()
    facts = pd.Series(pd.api.types.union_categoricals(listed)[selected])
    domain, operation = np.divmod(pair_numbers(examples), len(Operation))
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
    """A split as tensors. They are cached, so all of a worker's runs on this data share them."""
    return _load(data, data.fingerprint, split)


@functools.lru_cache(maxsize=6)
def _load(data: Dataset, _fingerprint: str, split: str) -> Batch:
    return encode(data.read(split))


def cells_of(rows: Batch) -> Tensor:
    """The domain–operation pair of each row, as an index into `CELLS`."""
    return rows["domain"] * len(Operation) + rows["operation"]


def logits_of(model: Any, rows: Batch) -> Tensor:
    """The logits of false and true, [row, 2], on the CPU and in the order of `rows`."""
    return run_in_chunks(lambda *inputs: {"logits": model(*inputs)}, rows, model.device)["logits"]


@torch.no_grad()
def run_in_chunks(
    run: Callable[[Batch, Layout], Batch], rows: Batch, device: torch.device
) -> dict[str, Tensor]:
    """Call `run` on chunks whose rows are grouped by pair. The outputs keep the rows' order."""
    pairs = cells_of(rows)
    order = pairs.argsort(stable=True)
    outputs = []
    for index in order.split(CHUNK[device.type]):
        present, sizes = pairs[index].unique(return_counts=True)
        layout = tuple(
            Rows(pair // len(Operation), pair % len(Operation), size)
            for pair, size in zip(present.tolist(), sizes.tolist(), strict=True)
        )
        outputs.append(run({k: v[index].to(device) for k, v in rows.items()}, layout))
    back = order.argsort()
    return {key: torch.cat([output[key] for output in outputs]).cpu()[back] for key in outputs[0]}
