"""Tests on paired differences, one difference for each unit of analysis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import DescrStatsW

NO_SPREAD = 1e-12


@dataclass(frozen=True)
class PairedT:
    low: float
    high: float
    p: float  # two-sided


def paired_t(differences: ArrayLike, level: float) -> PairedT | None:
    """Run a paired t test. Return None if there is one unit, or all differences are equal."""
    values = np.asarray(differences, dtype=np.float64)
    if np.ptp(values) < NO_SPREAD:
        return None
    test = stats.ttest_1samp(values, 0)
    low, high = test.confidence_interval(level)
    return PairedT(float(low), float(high), float(test.pvalue))


def mean_interval(differences: ArrayLike, level: float) -> tuple[float, float]:
    """Return the t interval of the mean, which is a single point if all differences are equal."""
    t, mean = paired_t(differences, level), float(np.mean(np.asarray(differences)))
    return (t.low, t.high) if t else (mean, mean)


def equivalence_p(differences: ArrayLike, margin: float) -> float | None:
    """Return the TOST p-value for a mean within ±`margin`, or None if there is no spread."""
    values = np.asarray(differences, dtype=np.float64)
    if np.ptp(values) < NO_SPREAD:
        return None
    return float(DescrStatsW(values).ttost_mean(-margin, margin)[0])


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values for multiple tests by Holm's method."""
    return [float(p) for p in multipletests(p_values, method="holm")[1]] if p_values else []
