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
from owner_field.scores import ScoredFork, score_fork, score_shortcuts
from owner_field.verdicts import (
    Effect,
    Forks,
    Variants,
    diagnosis_verdicts,
    paired_effect,
    repair_verdicts,
    reproduction_verdicts,
)


@dataclass(frozen=True)
class OwnerFindings(Findings):
    plan: Plan
    variants: Variants
    foundations: Mapping[str, ScoredFork]  # one fork of each, whose step 0 is the baseline
    effects: Mapping[tuple[str, str], Effect]  # by variant and baseline
    shortcuts: pd.DataFrame  # a row for each, a column for each sealed score; empty for squares

    def unit_scores(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"variant": name, "seed": seed, **fork.final}
            for name, forks in self.variants.items()
            for seed, fork in forks.items()
        )


def analyse(grid: FinishedGrid, plan: Plan) -> OwnerFindings:
    variants: dict[str, dict[int, ScoredFork]] = defaultdict(dict)
    for run in grid.runs:
        if isinstance(run.recipe, ForkRecipe):
            name = plan.variant(run.recipe)
            if run.recipe.seed in variants[name]:
                raise UsageError(
                    f"Two cells are both '{name}'. Give each setting a condition of its own."
                )
            variants[name][run.recipe.seed] = score_fork(grid, run, plan)
    foundations = _baseline_forks(variants, plan)

    metrics: dict[str, float] = {}
    for name, fork in foundations.items():
        metrics |= {f"{name}/{key}": float(value) for key, value in fork.curve.loc[0].items()}
    for name, forks in variants.items():
        metrics |= {f"{name}/{key}": value for key, value in _metrics(forks).items()}

    on_a_rule = [fork for fork in foundations.values() if not fork.recipe.data.squares]
    shortcuts = score_shortcuts(grid, on_a_rule[0]) if on_a_rule else pd.DataFrame()
    metrics |= {f"shortcut/{name}/{key}": float(v) for (name, key), v in shortcuts.stack().items()}

    verdicts: dict[str, Verdict] = {}
    effects = {}
    if plan.reproduction:
        verdicts |= reproduction_verdicts(variants, plan.reproduction, plan)
    if plan.repair:
        verdicts |= repair_verdicts(variants, plan.repair, plan)
    if plan.diagnosis:
        for suspect in plan.diagnosis.suspects.values():
            for variant, baseline in suspect.interventions.items():
                treated, untreated = variants.get(variant, {}), variants.get(baseline, {})
                if effect := paired_effect(treated, untreated, plan):
                    effects[variant, baseline] = effect
                    metrics[f"{variant}/gain"] = effect.mean
        verdicts |= diagnosis_verdicts(effects, plan.diagnosis)
    return OwnerFindings(metrics, verdicts, plan, dict(variants), foundations, effects, shortcuts)


def _baseline_forks(variants: Variants, plan: Plan) -> dict[str, ScoredFork]:
    """For each Foundation, the fork of the largest coverage, preferring the rule to the squares."""
    first_seeds = [next(iter(forks.values())) for forks in variants.values()]
    first_seeds.sort(key=lambda fork: (bool(fork.recipe.data.squares), -fork.recipe.coverage))
    baselines: dict[str, ScoredFork] = {}
    for fork in first_seeds:
        baselines.setdefault(plan.prefix(fork.recipe) + "foundation", fork)
    return baselines


def _metrics(by_seed: Forks) -> dict[str, float]:
    """One variant's metrics, as means over its seeds."""
    forks = [*by_seed.values()]
    means = pd.DataFrame([pd.concat([fork.final, fork.inspected]) for fork in forks]).mean()
    metrics = {str(name): float(value) for name, value in means.items()}
    metrics["retention_lost"] = statistics.fmean(fork.lost for fork in forks)
    for split in ("acquisition", "hidden"):
        metrics[f"{split}_before"] = statistics.fmean(fork.curve[split][0] for fork in forks)
    evidence = forks[0].run.data.manifest["evidence"]
    return metrics | {key: int(value) for key, value in evidence.items()}
