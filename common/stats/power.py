"""How many units a later experiment would need, judged by the spread in a finished one."""

import bisect

import numpy as np
from numpy.typing import ArrayLike
from statsmodels.stats.power import TTestPower

from common.stats.paired import NO_SPREAD

POWER = 0.8
MOST = 10**7
CERTAIN = 8  # standard errors, beyond which the noncentral t loses its precision


def units_to_detect(differences: ArrayLike, effect: float, level: float) -> int | None:
    """For a two-sided paired t test. None where there is no spread to judge by."""
    values = np.asarray(differences, dtype=np.float64)
    if len(values) < 2 or np.ptp(values) < NO_SPREAD or effect <= 0:
        return None
    size = effect / values.std(ddof=1)

    def enough(units: int) -> bool:
        power = TTestPower().power(size, units, 1 - level)
        return bool(power >= POWER if np.isfinite(power) else size * units**0.5 > CERTAIN)

    return bisect.bisect_left(range(MOST), True, lo=2, key=enough)
