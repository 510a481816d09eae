"""The eight criteria of the mechanism claim: that the modules, and nothing else, do the work."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from common.results import (
    AgainstChance,
    Findings,
    Outcome,
    Verdict,
    against_chance,
    interval,
    too_few,
)
from opm.plan import Mechanism, Plan
from opm.scores import ORACLE
from opm.task import TEST_SPLITS, Operation

OPERATIONS = [operation.name for operation in Operation]
Counts = Mapping[str, Mapping[str, int]]  # `correct` and `examples`, by probe


@dataclass(frozen=True)
class Interventions:
    """One run's."""

    observed: pd.DataFrame  # accuracy on interpolation, by cell (rows) and change (columns)
    without_all: pd.Series  # accuracy, by split
    sentinel_shift: float
    probes: Counts


@dataclass(frozen=True)
class Criterion:
    rule: str
    value: float | None  # none where the runs that it needs are absent
    holds: bool
    faults: str = ""  # where the value alone does not say why it fails


@dataclass(frozen=True)
class MechanismFindings(Findings):
    criteria: Mapping[str, Criterion]
    by_operation: pd.DataFrame  # accuracy on interpolation, pooled over seeds
    probes: Mapping[tuple[int, str], tuple[AgainstChance, float]]  # with p after Holm over all runs


def summarise(rows: pd.DataFrame, probes: Counts) -> Interventions:
    own = rows[rows["split"] == "interpolation"]
    answers = own.filter(regex="^(prediction|swapped|without_|through_)")
    return Interventions(
        answers.eq(own["label"], axis=0)
        .astype(float)
        .where(answers >= 0)
        .groupby(own["cell"])
        .mean(),
        (rows["without_all"] == rows["label"]).groupby(rows["split"]).mean(),
        float(rows["sentinel_shift"].max()),
        probes,
    )


def judge_mechanism(
    runs: Mapping[int, Interventions],
    metrics: Mapping[str, float],
    leakage: Counts,
    plan: Plan,
    limits: Mechanism,
) -> MechanismFindings:
    by_cell = pd.DataFrame(index=pd.Index([], int))
    if runs:
        by_cell = pd.concat(run.observed for run in runs.values()).groupby(level=0).mean()
    within = {
        (seed, name): found
        for seed, run in runs.items()
        for name, found in zip(run.probes, _tested([run.probes], plan), strict=True)
    }
    overall = _tested([run.probes for run in runs.values()], plan)
    oracle = [
        metrics[key] for split in TEST_SPLITS if (key := f"accuracy/{split}/{ORACLE}") in metrics
    ]
    recombination = metrics.get(f"accuracy/recombination/{plan.treatment}")
    criteria = {
        "oracle": _criterion("the oracle's lowest score", "is", 1, min(oracle, default=None)),
        "recombination": _criterion(
            "accuracy on withheld cells", "is above", limits.recombination, recombination
        ),
        **dict(_of_interventions([*runs.values()], by_cell, limits)),
        "no_leakage": _at_chance(
            "leakage",
            dict(zip(leakage, _tested([leakage], plan), strict=True)),
            limits.leakage_probe,
            plan,
        ),
        "both_facts": _at_chance(
            "evidence",
            {f"{name} of seed {seed}": each for (seed, name), each in within.items()},
            limits.evidence_probe,
            plan,
        ),
    }
    own = {f"mechanism/{name}": c.value for name, c in criteria.items() if c.value is not None}
    by_operation = by_cell.groupby(np.array(OPERATIONS)[by_cell.index % len(Operation)]).mean()
    if runs and by_cell["swapped"].notna().any():
        own["state_swapping"] = float(by_cell["swapped"].mean())
    if runs:
        own["mechanism/both_facts/p_over_all_runs"] = min(each.p for each in overall)
    probes = {
        key: (each, other.p) for (key, each), other in zip(within.items(), overall, strict=True)
    }
    verdicts = _verdicts(criteria, int(metrics["seeds"]), plan)
    return MechanismFindings(own, verdicts, criteria, by_operation, probes)


def _of_interventions(
    runs: Sequence[Interventions], by_cell: pd.DataFrame, limits: Mechanism
) -> Iterator[tuple[str, Criterion]]:
    necessity, specificity = [], []
    for operation in Operation if runs else ():
        cost = by_cell["prediction"] - by_cell[f"without_{operation.name}"]
        own = by_cell.index % len(Operation) == operation
        necessity.append([0.0, *sorted(cost[own])][-2])  # the second domain's, if there is one
        specificity.append(cost[~own].mean())
    by_split = [accuracy for run in runs for accuracy in run.without_all]
    what = "zeroing any module costs its operation, in two trained domains,"
    yield "necessity", _criterion(what, "at least", limits.necessity, min(necessity, default=None))
    what = "zeroing any module costs the other operations"
    most = max(specificity, default=None)
    yield "specificity", _criterion(what, "less than", limits.specificity, most)
    shift = max((run.sentinel_shift for run in runs), default=None)
    what = "zeroing the sentinels moves any logit by"
    yield "sentinels", _criterion(what, "less than", limits.sentinel_shift, shift)
    what = "with every update zeroed, each run and split scores"
    yield (
        "no_bypass",
        _criterion(what, "at most", limits.without_updates, max(by_split, default=None)),
    )


def _criterion(what: str, comparison: str, limit: float, value: float | None) -> Criterion:
    rule = f"{what} {comparison} {limit:g}"
    if value is None:
        return Criterion(rule, None, False)
    signs = {"is": [0], "is above": [1], "at least": [0, 1], "less than": [-1], "at most": [-1, 0]}
    return Criterion(rule, float(value), np.sign(round(value - limit, 12)) in signs[comparison])


def _tested(families: Sequence[Counts], plan: Plan) -> list[AgainstChance]:
    probes: list[Any] = [probe for family in families for probe in family.values()]
    return against_chance([(probe["correct"], probe["examples"]) for probe in probes], plan.level)


def _at_chance(
    kind: str, probes: Mapping[str, AgainstChance], limit: float, plan: Plan
) -> Criterion:
    rule = f"each {kind} probe scores at most {limit}, and no test tells it from chance"
    faults = "".join(
        f" The probe on {name} scores {each.accuracy:.4f} {interval(each.low, each.high)}."
        for name, each in probes.items()
        if each.accuracy > limit or not each.low <= 0.5 <= each.high or each.p <= 1 - plan.level
    )
    highest = max((each.accuracy for each in probes.values()), default=None)
    return Criterion(rule, highest, not faults, faults)


def _verdicts(criteria: Mapping[str, Criterion], seeds: int, plan: Plan) -> dict[str, Verdict]:
    each = {}
    for name, criterion in criteria.items():
        outcome = Outcome.of(criterion.holds)
        reason = criterion.faults.strip() or f"The worst value is {criterion.value or 0:.4g}."
        if criterion.value is None:
            needed = ORACLE if name == "oracle" else f"{plan.treatment} with its interventions"
            outcome, reason = Outcome.NOT_EVALUABLE, f"It needs runs of {needed}."
        elif seeds < plan.min_seeds:
            outcome, reason = too_few(seeds, plan.min_seeds, "seeds")
        each[name] = Verdict(criterion.rule[0].upper() + criterion.rule[1:], outcome, reason)
    outcome, reason = Outcome.SUPPORTED, "All eight criteria hold."
    for worse, word in (
        (Outcome.NOT_EVALUABLE, "Undecided"),
        (Outcome.NOT_SUPPORTED, "Failed"),
    ):
        if names := [name for name, verdict in each.items() if verdict.outcome is worse]:
            outcome, reason = worse, f"{word}: {', '.join(names)}."
    whole = Verdict("The shared modules carry the operations", outcome, reason)
    return {"mechanism": whole} | {f"mechanism/{name}": verdict for name, verdict in each.items()}
