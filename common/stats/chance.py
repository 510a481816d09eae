"""Whether probes on a balanced label do any better than chance."""

from collections.abc import Sequence
from dataclasses import dataclass

from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from common.stats.paired import holm


@dataclass(frozen=True)
class AgainstChance:
    accuracy: float
    low: float  # of the Wilson interval
    high: float
    p: float  # one-sided and exact, after Holm over the probes that were tested together


def against_chance(counts: Sequence[tuple[int, int]], level: float) -> list[AgainstChance]:
    """Test each probe against 50%. Each entry of `counts` is (right answers, all answers)."""
    adjusted = holm([float(stats.binom.sf(right - 1, total, 0.5)) for right, total in counts])
    results = []
    for (right, total), p in zip(counts, adjusted, strict=True):
        low, high = proportion_confint(right, total, 1 - level, "wilson")
        results.append(AgainstChance(right / total, float(low), float(high), p))
    return results
