"""The tokenised training documents, and batches with a fixed number of each kind."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch
from lightning import LightningModule

from common.fit import BalancedSampler, Batch, Fit, MemberCallback
from peer_experts.llama.chat import Chat, Document
from peer_experts.recipe import SKILLS


class Corpus:
    """Documents of several kinds in one list.

    Skills are drawn in whole sets, so that the records which they share run once.
    """

    def __init__(self, chat: Chat, tables: Mapping[str, pd.DataFrame]) -> None:
        self.documents: list[Document] = []
        self.indices: dict[str, range] = {}  # where each kind is in `documents`
        for kind, rows in tables.items():
            self.indices[kind] = range(len(self.documents), len(self.documents) + len(rows))
            self.documents += chat.documents(rows)

    def fit(
        self,
        model: LightningModule,
        quotas: Mapping[str, int],
        seed: int,
        callbacks: Sequence[MemberCallback] = (),
    ) -> Fit:
        """A fit of `model` whose batches hold `quotas[kind]` draws of each kind.

        A row of a batch stands for `count` consecutive documents from `first`.
        """
        kinds = [kind for kind, quota in quotas.items() if quota]
        strata = [np.array(self.indices[kind][:: _group_size(kind)]) for kind in kinds]
        counts = [_group_size(kind) for kind, indices in self.indices.items() for _ in indices]
        rows = {"first": torch.arange(len(counts)), "count": torch.tensor(counts)}
        sampler = BalancedSampler(seed, strata, [[quotas[kind] for kind in kinds]])
        return Fit(model, rows, sampler, callbacks)


def document_indices(batch: Batch) -> list[int]:
    """The indices in the corpus of a batch's documents."""
    pairs = zip(batch["first"].tolist(), batch["count"].tolist(), strict=True)
    return [index for first, count in pairs for index in range(first, first + count)]


def _group_size(kind: str) -> int:
    """How many consecutive documents of this kind are drawn together."""
    return SKILLS if kind == "skills" else 1
