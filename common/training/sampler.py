"""Batches with a set number of examples from each stratum, as a pure function of seed and step."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from common.seeds import stream

BLOCK = 128  # steps drawn, and moved to the device, at once
EMPTY = -1


class BalancedSampler:
    """Draws with replacement. Batch t takes `quotas[t % len(quotas)][s]` examples from stratum s.

    Each stratum keeps the same rows in every batch, as many as its largest quota, so that a model
    can route by position. Rows beyond the step's quota hold `EMPTY`.
    """

    def __init__(self, seed: int, strata: Sequence[NDArray[np.int64]], quotas: ArrayLike) -> None:
        schedule = np.asarray(quotas)  # [turn, stratum]; the turns repeat
        self.seed = seed
        self.rows_per_stratum = schedule.max(axis=0)
        sizes = np.array([len(examples) for examples in strata])
        stratum = np.repeat(np.arange(len(strata)), self.rows_per_stratum)
        rank = np.concatenate([np.arange(count) for count in self.rows_per_stratum])
        self._examples = np.concatenate(strata)
        self._first = (np.cumsum(sizes) - sizes)[stratum]
        self._size = sizes[stratum]
        self._filled = rank < schedule[:, stratum]  # [turn, row]

    @classmethod
    def uniform(cls, seed: int, examples: int, batch_size: int) -> BalancedSampler:
        return cls(seed, [np.arange(examples)], [[batch_size]])

    def block(self, number: int) -> NDArray[np.int64]:
        """Draw the example indices for the `BLOCK` steps from `number * BLOCK` on: [BLOCK, row]."""
        shape = (BLOCK, len(self._size))
        drawn = stream(self.seed, "batches", number).integers(self._size, size=shape)
        turn = (number * BLOCK + np.arange(BLOCK)) % len(self._filled)
        return np.where(self._filled[turn], self._examples[self._first + drawn], EMPTY)
