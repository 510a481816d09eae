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
from opm.results.scores import ORACLE
from opm.task.terms import TEST_SPLITS, Operation

OPERATIONS = [operation.name for operation in Operation]
ProbeCounts = Mapping[str, Mapping[str, int]]  # `correct` and `examples`, by probe


@dataclass(frozen=True)
class Interventions:
    """One run's scores under the interventions, and the counts of its evidence probes."""

    observed: pd.DataFrame  # accuracy on interpolation, by pair (rows) and change (columns)
    without_all: pd.Series  # accuracy, by split
    sentinel_shift: float
    probes: ProbeCounts


@dataclass(frozen=True)
class Criterion:
    """One criterion: its rule in words, the worst value measured, and whether the rule holds."""

    rule: str
    value: float | None  # None if the runs that it needs are absent
    holds: bool
    faults: str = ""  # why the criterion fails, if the value alone does not say


@dataclass(frozen=True)
class MechanismFindings(Findings):
    criteria: Mapping[str, Criterion]
    by_operation: pd.DataFrame  # accuracy on interpolation, pooled over seeds
    # By seed and probe: the test within its run, and its p after Holm's correction over all runs.
    probes: Mapping[tuple[int, str], tuple[AgainstChance, float]]


def score_interventions(rows: pd.DataFrame, probes: ProbeCounts) -> Interventions:
    """Summarise one run's labelled predictions. A negative answer means that none was asked for."""
    observed = rows[rows["split"] == "interpolation"]
    answers = observed.filter(regex="^(prediction|swapped|without_|through_)")
    correct = answers.eq(observed["label"], axis=0).astype(float).where(answers >= 0)
    return Interventions(
        correct.groupby(observed["pair"]).mean(),
        (rows["without_all"] == rows["label"]).groupby(rows["split"]).mean(),
        float(rows["sentinel_shift"].max()),
        probes,
    )


def judge_mechanism(
    runs: Mapping[int, Interventions],
    metrics: Mapping[str, float],
    leakage: ProbeCounts,
    plan: Plan,
    limits: Mechanism,
) -> MechanismFindings:
    """Decide each criterion and the whole claim. `runs` holds the treatment's runs, by seed."""
    by_pair = pd.DataFrame(index=pd.Index([], int))
    if runs:
        by_pair = pd.concat(run.observed for run in runs.values()).groupby(level=0).mean()
    within_run = {
        (seed, name): test
        for seed, run in runs.items()
        for name, test in zip(run.probes, _test_probes([run.probes], plan), strict=True)
    }
    over_all_runs = _test_probes([run.probes for run in runs.values()], plan)
    oracle = [
        metrics[key] for split in TEST_SPLITS if (key := f"accuracy/{split}/{ORACLE}") in metrics
    ]
    recombination = metrics.get(f"accuracy/recombination/{plan.treatment}")
    criteria = {
        "oracle": _criterion("the oracle's lowest score", "is", 1, min(oracle, default=None)),
        "recombination": _criterion(
            "accuracy on withheld pairs", "is above", limits.recombination, recombination
        ),
        **dict(_intervention_criteria([*runs.values()], by_pair, limits)),
        "no_leakage": _chance_criterion(
            "leakage",
            dict(zip(leakage, _test_probes([leakage], plan), strict=True)),
            limits.leakage_probe,
            plan,
        ),
        "both_facts": _chance_criterion(
            "evidence",
            {f"{name} of seed {seed}": test for (seed, name), test in within_run.items()},
            limits.evidence_probe,
            plan,
        ),
    }
    values = {f"mechanism/{name}": c.value for name, c in criteria.items() if c.value is not None}
    by_operation = by_pair.groupby(np.array(OPERATIONS)[by_pair.index % len(Operation)]).mean()
    if runs and by_pair["swapped"].notna().any():
        values["state_swapping"] = float(by_pair["swapped"].mean())
    if runs:
        values["mechanism/both_facts/p_over_all_runs"] = min(test.p for test in over_all_runs)
    probes = {
        key: (test, other.p)
        for (key, test), other in zip(within_run.items(), over_all_runs, strict=True)
    }
    verdicts = _verdicts(criteria, int(metrics["seeds"]), plan)
    return MechanismFindings(values, verdicts, criteria, by_operation, probes)


def _intervention_criteria(
    runs: Sequence[Interventions], by_pair: pd.DataFrame, limits: Mechanism
) -> Iterator[tuple[str, Criterion]]:
    necessity, specificity = [], []
    for operation in Operation if runs else ():
        cost = by_pair["prediction"] - by_pair[f"without_{operation.name}"]
        is_served = by_pair.index % len(Operation) == operation
        # Two domains must suffer, so the second largest cost counts, or 0 with only one domain.
        necessity.append([0.0, *sorted(cost[is_served])][-2])
        specificity.append(cost[~is_served].mean())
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


def _test_probes(families: Sequence[ProbeCounts], plan: Plan) -> list[AgainstChance]:
    """Test every probe against chance, with Holm's correction over all of them."""
    probes: list[Any] = [probe for family in families for probe in family.values()]
    return against_chance([(probe["correct"], probe["examples"]) for probe in probes], plan.level)


def _chance_criterion(
    kind: str, probes: Mapping[str, AgainstChance], limit: float, plan: Plan
) -> Criterion:
    rule = f"each {kind} probe scores at most {limit}, and no test tells it from chance"
    faults = "".join(
        f" The probe on {name} scores {test.accuracy:.4f} {interval(test.low, test.high)}."
        for name, test in probes.items()
        if test.accuracy > limit or not test.low <= 0.5 <= test.high or test.p <= 1 - plan.level
    )
    highest = max((test.accuracy for test in probes.values()), default=None)
    return Criterion(rule, highest, not faults, faults)


def _verdicts(criteria: Mapping[str, Criterion], seeds: int, plan: Plan) -> dict[str, Verdict]:
    verdicts = {}
    for name, criterion in criteria.items():
        outcome = Outcome.of(criterion.holds)
        reason = criterion.faults.strip() or f"The worst value is {criterion.value or 0:.4g}."
        if criterion.value is None:
            needed = ORACLE if name == "oracle" else f"{plan.treatment} with its interventions"
            outcome, reason = Outcome.NOT_EVALUABLE, f"It needs runs of {needed}."
        elif seeds < plan.min_seeds:
            outcome, reason = too_few(seeds, plan.min_seeds, "seeds")
        verdicts[name] = Verdict(criterion.rule[0].upper() + criterion.rule[1:], outcome, reason)
    outcome, reason = Outcome.SUPPORTED, "All eight criteria hold."
    for worse, word in (
        (Outcome.NOT_EVALUABLE, "Undecided"),
        (Outcome.NOT_SUPPORTED, "Failed"),
    ):
        if names := [name for name, verdict in verdicts.items() if verdict.outcome is worse]:
            outcome, reason = worse, f"{word}: {', '.join(names)}."
    claim = Verdict("The shared modules carry the operations", outcome, reason)
    by_criterion = {f"mechanism/{name}": verdict for name, verdict in verdicts.items()}
    return {"mechanism": claim, **by_criterion}
