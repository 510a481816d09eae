"""The forks' scores by variant, each Foundation's baseline, and the plan's verdicts."""

import statistics
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from common.results import Findings, FinishedGrid, Verdict
from common.study import UsageError
from owner_field.plan import Plan
from owner_field.recipe import ForkRecipe
from owner_field.scores import ScoredFork, score
from owner_field.verdicts import (
    Effect,
    Forks,
    Variants,
    diagnosis_verdicts,
    effect,
    repair_verdicts,
    reproduction_verdicts,
)


@dataclass(frozen=True)
class OwnerFindings(Findings):
    plan: Plan
    variants: Variants
    foundations: Mapping[str, ScoredFork]  # a fork whose step 0 is that Foundation's baseline
    effects: Mapping[tuple[str, str], Effect]  # by variant and baseline


def analyse(grid: FinishedGrid, plan: Plan) -> OwnerFindings:
    variants: dict[str, dict[int, ScoredFork]] = defaultdict(dict)
    for run in grid.runs:
        if isinstance(run.recipe, ForkRecipe):
            name = plan.variant(run.recipe)
            if run.recipe.seed in variants[name]:
                raise UsageError(
                    f"Two cells are both '{name}'. Give each setting a condition of its own."
                )
            variants[name][run.recipe.seed] = score(grid, run, plan)
    firsts = [next(iter(forks.values())) for forks in variants.values()]
    foundations: dict[str, ScoredFork] = {}
    for fork in sorted(
        firsts, key=lambda each: (bool(each.recipe.data.squares), -each.recipe.coverage)
    ):
        foundations.setdefault(plan.prefix(fork.recipe) + "foundation", fork)

    metrics: dict[str, float] = {}
    for name, fork in foundations.items():
        metrics |= {f"{name}/{key}": float(value) for key, value in fork.curve.loc[0].items()}
    for name, forks in variants.items():
        metrics |= {f"{name}/{key}": value for key, value in _metrics(forks).items()}

    verdicts: dict[str, Verdict] = {}
    effects = {}
    if plan.reproduction:
        verdicts |= reproduction_verdicts(variants, plan.reproduction, plan)
    if plan.repair:
        verdicts |= repair_verdicts(variants, plan.repair, plan)
    if plan.diagnosis:
        for suspect in plan.diagnosis.suspects.values():
            for pair in suspect.interventions.items():
                if found := effect(variants.get(pair[0], {}), variants.get(pair[1], {}), plan):
                    effects[pair] = found
                    metrics[f"{pair[0]}/gain"] = found.mean
        verdicts |= diagnosis_verdicts(effects, plan.diagnosis)
    return OwnerFindings(metrics, verdicts, plan, dict(variants), foundations, effects)


def _metrics(forks: Forks) -> dict[str, float]:
    """Means over seeds."""
    each = forks.values()
    means = pd.DataFrame([pd.concat([fork.final, fork.inspected]) for fork in each]).mean()
    metrics = {str(name): float(value) for name, value in means.items()}
    metrics["retention_lost"] = statistics.fmean(fork.lost for fork in each)
    for part in ("acquisition", "hidden"):
        metrics[f"{part}_before"] = statistics.fmean(fork.curve[part][0] for fork in each)
    known = next(iter(each)).run.data.manifest["evidence"]
    return metrics | {key: int(value) for key, value in known.items()}
