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
        """In how many worlds the treatment wins, loses and ties."""
        differences = self.differences
        return (
            int((differences > 0).sum()),
            int((differences < 0).sum()),
            int((differences == 0).sum()),
        )

    @property
    def p(self) -> Fraction:
        """The p-value of the one-sided sign test, which leaves out ties."""
        return sign_test(*self.record[:2])

    @property
    def t(self) -> PairedT | None:
        return paired_t(self.differences, 1 - self.plan.alpha) if len(self.pairs) else None

    @property
    def equivalence_p(self) -> float | None:
        return equivalence_p(self.differences, self.plan.equivalence) if len(self.pairs) else None

    def decide(self) -> tuple[Outcome, str]:
        """The contrast's outcome, and the sentence that gives its evidence."""
        plan, worlds, t, equivalence = self.plan, len(self.pairs), self.t, self.equivalence_p
        names = ", ".join(map(str, [*self.excluded][:8])) + ", ..." * (len(self.excluded) > 8)
        excluded = f" Excluded worlds: {names}." if self.excluded else ""
        if worlds < plan.min_worlds:
            outcome, reason = too_few(worlds, plan.min_worlds, "eligible worlds")
            return outcome, reason + excluded
        summary = "Won {}, lost {}, tied {}".format(*self.record) + (
            f": p = {p_value(float(self.p))}; mean difference {self.differences.mean():+.4f}"
            + (f" {interval(t.low, t.high)}" if t else "")
        )
        high = mean_interval(self.differences, 1 - plan.alpha)[1]
        equivalent = (
            abs(high) < plan.equivalence if equivalence is None else equivalence <= plan.alpha
        )
        summary += f", equivalent to none within ±{plan.equivalence}." if equivalent else "."
        if self.p <= plan.alpha:
            return Outcome.SUPPORTED, summary + excluded
        if equivalent or high < 0:
            return Outcome.NOT_SUPPORTED, summary + excluded
        return Outcome.INCONCLUSIVE, summary + excluded
