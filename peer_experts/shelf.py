"""Documents of several kinds, and batches with a set number of each."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from lightning import LightningModule

from common.fit import BalancedSampler, Batch, Fit, MemberCallback
from peer_experts.chat import Chat, Document
from peer_experts.recipe import SKILLS


class Shelf:
    """Skills are drawn in whole sets, whose records are then read once."""

    def __init__(self, chat: Chat, tables: Mapping[str, pd.DataFrame]) -> None:
        self.documents: list[Document] = []
        self.numbers: dict[str, range] = {}  # of each kind's documents
        for kind, rows in tables.items():
            self.numbers[kind] = range(len(self.documents), len(self.documents) + len(rows))
            self.documents += chat.documents(rows)

    def fit(
        self,
        model: LightningModule,
        quotas: Mapping[str, int],
        seed: int,
        callbacks: Sequence[MemberCallback] = (),
    ) -> Fit:
        kinds = [kind for kind, quota in quotas.items() if quota]
        strata = [np.array(self.numbers[kind][:: _together(kind)]) for kind in kinds]
        counts = [_together(kind) for kind, numbers in self.numbers.items() for _ in numbers]
        rows = {"first": torch.arange(len(counts)), "count": torch.tensor(counts)}
        sampler = BalancedSampler(seed, strata, [[quotas[kind] for kind in kinds]])
        return Fit(model, rows, sampler, callbacks)


def drawn(batch: Batch) -> list[int]:
    """The numbers of a batch's documents."""
    pairs = zip(batch["first"].tolist(), batch["count"].tolist(), strict=True)
    return [number for first, count in pairs for number in range(first, first + count)]


def _together(kind: str) -> int:
    return SKILLS if kind == "skills" else 1
