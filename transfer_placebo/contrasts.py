"""Comparing two arms over the worlds in which both fits pass the gate."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import pandas as pd

from common.results import (
    Outcome,
    PairedT,
    equivalence_p,
    interval,
    mean_interval,
    p_value,
    paired_t,
    sign_test,
    too_few,
)
from transfer_placebo.plan import Plan


@dataclass(frozen=True)
class Comparison:
    pairs: pd.DataFrame  # the `treatment` and `control` accuracy of each eligible world
    excluded: Mapping[int, str]  # the reason, by world
    plan: Plan

    @property
    def differences(self) -> pd.Series:
        return self.pairs["treatment"] - self.pairs["control"]

    @property
    def record(self) -> tuple[int, int, int]:
        """Wins, losses and ties."""
        differences = self.differences
        return (
            int((differences > 0).sum()),
            int((differences < 0).sum()),
            int((differences == 0).sum()),
        )

    @property
    def p(self) -> Fraction:
        return sign_test(*self.record[:2])

    @property
    def t(self) -> PairedT | None:
        return paired_t(self.differences, 1 - self.plan.alpha) if len(self.pairs) else None

    @property
    def equivalence_p(self) -> float | None:
        return equivalence_p(self.differences, self.plan.equivalence) if len(self.pairs) else None

    def decide(self) -> tuple[Outcome, str]:
        plan, worlds, t, equivalence = self.plan, len(self.pairs), self.t, self.equivalence_p
        names = ", ".join(map(str, [*self.excluded][:8])) + ", ..." * (len(self.excluded) > 8)
        excluded = f" Excluded worlds: {names}." if self.excluded else ""
        if worlds < plan.min_worlds:
            outcome, reason = too_few(worlds, plan.min_worlds, "eligible worlds")
            return outcome, reason + excluded
        found = "Won {}, lost {}, tied {}".format(*self.record) + (
            f": p = {p_value(float(self.p))}; mean difference {self.differences.mean():+.4f}"
            + (f" {interval(t.low, t.high)}" if t else "")
        )
        high = mean_interval(self.differences, 1 - plan.alpha)[1]
        equivalent = (
            abs(high) < plan.equivalence if equivalence is None else equivalence <= plan.alpha
        )
        found += f", equivalent to none within ±{plan.equivalence}." if equivalent else "."
        if self.p <= plan.alpha:
            return Outcome.SUPPORTED, found + excluded
        if equivalent or high < 0:
            return Outcome.NOT_SUPPORTED, found + excluded
        return Outcome.INCONCLUSIVE, found + excluded
