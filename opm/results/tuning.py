"""Choosing a setting by validation alone."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from common.results import FinishedRun
from opm.plan import Plan

Setting = tuple[float, ...]  # a value for each of the plan's tuned axes


@dataclass(frozen=True)
class Tuning:
    scores: Mapping[Setting, float]
    chosen: Setting
    runs: Sequence[FinishedRun]  # the runs that have the chosen setting


def choose(scores: Mapping[Setting, float], tie: float) -> Setting:
    """The lowest setting whose score is within `tie` of the best."""
    return min(
        setting
        for setting, score in scores.items()
        if round(max(scores.values()) - score, 9) <= tie
    )


def tune(runs: Sequence[FinishedRun], plan: Plan) -> Tuning:
    """Choose a setting by the mean validation score of its runs' selected checkpoints."""
    by_setting = defaultdict(list)
    for run in runs:
        by_setting[tuple(run.axes[key] for key in plan.tuned)].append(run)
    scores = {
        setting: statistics.fmean(run.evidence["validation"] for run in group)
        for setting, group in sorted(by_setting.items())
    }
    chosen = choose(scores, plan.tie)
    return Tuning(scores, chosen, by_setting[chosen])


def tune_each_condition(runs: Sequence[FinishedRun], plan: Plan) -> dict[str, Tuning]:
    by_condition = defaultdict(list)
    for run in runs:
        by_condition[run.recipe.condition].append(run)
    return {condition: tune(group, plan) for condition, group in by_condition.items()}
