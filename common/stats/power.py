"""How many units a later experiment would need, judged by the spread in a finished one."""

import bisect

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from common.stats.paired import NO_SPREAD

POWER = 0.8
MOST = 10**7
CERTAIN = 4  # times the critical value


def units_to_detect(differences: ArrayLike, effect: float, level: float) -> int | None:
    """For a two-sided paired t test. None where there is no spread to judge by."""
    values = np.asarray(differences, dtype=np.float64)
    if len(values) < 2 or np.ptp(values) < NO_SPREAD or effect <= 0:
        return None
    size = effect / values.std(ddof=1)

    def enough(units: int) -> bool:
        shift, bar = size * units**0.5, stats.t.isf((1 - level) / 2, units - 1)
        # Far enough out, the noncentral t cannot be computed, and need not be.
        return bool(shift > CERTAIN * bar or stats.nct.sf(bar, units - 1, shift) >= POWER)

    return bisect.bisect_left(range(MOST), True, lo=2, key=enough)
