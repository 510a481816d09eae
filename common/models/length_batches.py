"""Batches of one fixed layout, in which short examples are not padded to the longest one.

The examples are sorted by length and cut into strata. A stratum's share of every batch is its share
of the examples, so all examples are about equally likely. The decoder runs each stratum's rows at
that stratum's length. The layout never changes, so such cells can be packed.
"""

import itertools

import numpy as np
from numpy.typing import NDArray

from common.models.decoder import Span
from common.models.text import span_of
from common.training.fit import Batch
from common.training.sampler import BalancedSampler

# A further pass through a small decoder costs about as much as this many positions of padding.
PASS_COST = 250
# A stratum lists at least this many examples for each of its rows, repeating them if there are few.
# Rounding at its borders then changes an example's chance by at most 1%.
ENTRIES_PER_ROW = 100


def batches_by_length(
    rows: Batch, batch_size: int, seed: int
) -> tuple[BalancedSampler, tuple[Span, ...]]:
    """A sampler of `rows`, which holds `tokens` and `scored`, and the layout of its batches."""
    scored = rows["scored"].numpy()  # [example, position]
    lengths = scored.shape[1] - scored[:, ::-1].argmax(axis=1)
    repeats = -(-ENTRIES_PER_ROW * batch_size // len(lengths))
    by_length = np.argsort(lengths, kind="stable").repeat(repeats)
    # Row r of a batch stands for the examples by_length[borders[r] : borders[r + 1]].
    borders = np.arange(batch_size + 1) * len(by_length) // batch_size
    cuts = _cheapest_cuts(lengths[by_length[borders[1:] - 1]])
    strata = [by_length[borders[start] : borders[stop]] for start, stop in itertools.pairwise(cuts)]
    quotas = np.diff(cuts).tolist()
    spans = (span_of(rows, np.unique(s), quota) for s, quota in zip(strata, quotas, strict=True))
    return BalancedSampler(seed, strata, [quotas]), tuple(spans)


def _cheapest_cuts(lengths: NDArray[np.int64]) -> list[int]:
    """Where to cut rows of these rising lengths into groups, with 0 first and their number last.

    A group costs its rows times its longest length, plus `PASS_COST`.
    """
    cheapest: dict[int, tuple[int, list[int]]] = {0: (0, [0])}  # by stop: the cost and the cuts
    for stop in np.unique(lengths, return_counts=True)[1].cumsum().tolist():
        cheapest[stop] = min(
            (cost + PASS_COST + (stop - start) * int(lengths[stop - 1]), [*cuts, stop])
            for start, (cost, cuts) in cheapest.items()
        )
    return cheapest[len(lengths)][1]
