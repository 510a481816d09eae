"""How many units a later experiment would need, judged by the spread in a finished one."""

import bisect

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from common.stats.paired import NO_SPREAD

POWER = 0.8
MAX_UNITS = 10**7
CERTAIN = 4  # a shift of this many critical values counts as certain detection


def units_to_detect(differences: ArrayLike, effect: float, level: float) -> int | None:
    """Return how many units a two-sided paired t test needs to detect `effect` at `POWER`.

    The result is None if the differences have no spread to judge by.
    """
    values = np.asarray(differences, dtype=np.float64)
    if len(values) < 2 or np.ptp(values) < NO_SPREAD or effect <= 0:
        return None
    effect_size = effect / values.std(ddof=1)

    def has_power(units: int) -> bool:
        shift, critical = effect_size * units**0.5, stats.t.isf((1 - level) / 2, units - 1)
        # Far enough out, the noncentral t cannot be computed, and need not be.
        return bool(shift > CERTAIN * critical or stats.nct.sf(critical, units - 1, shift) >= POWER)

    return bisect.bisect_left(range(MAX_UNITS), True, lo=2, key=has_power)
