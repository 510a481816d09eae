"""The exact one-sided sign test, in whole numbers, and its power."""

import math
from fractions import Fraction

from scipy import stats


def sign_test(wins: int, losses: int) -> Fraction:
    """The chance of at least `wins` heads in `wins + losses` fair tosses. Ties are left out."""
    tosses, ways, total = wins + losses, math.comb(wins + losses, wins), 0
    for heads in range(wins, tosses + 1):
        total += ways
        ways = ways * (tosses - heads) // (heads + 1)
    return Fraction(total, 2**tosses)


def sign_power(units: int, win_rate: float, alpha: float) -> float:
    """The chance that the test rejects, if each unit wins at `win_rate` and none ties."""
    critical_wins = stats.binom.isf(alpha, units, 0.5)
    return float(stats.binom.sf(critical_wins, units, win_rate))
