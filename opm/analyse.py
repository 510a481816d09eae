"""Accuracy by cell, the effects on withheld cells, and the plan's verdicts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from common.results import (
    Findings,
    FinishedGrid,
    FinishedRun,
    Outcome,
    Verdict,
    too_few,
    units_to_detect,
)
from common.study import UsageError
from opm.effects import Effect, decide_control, decide_h1, effect_metrics, effects_of
from opm.mechanism import Interventions, MechanismFindings, judge_mechanism, summarise
from opm.plan import Help, Plan
from opm.recipe import OpmRecipe
from opm.scores import (
    ORACLE,
    Runs,
    calibration,
    calibration_error,
    cell_accuracies,
    marked,
    withheld_by_seed,
)
from opm.task import TEST_SPLITS, Kind
from opm.tuning import Tuning, tune_each_condition


@dataclass(frozen=True)
class OpmFindings(Findings):
    plan: Plan
    recipe: OpmRecipe  # of one run; its data is that of all
    cells: pd.DataFrame  # a row for each condition, seed, split and cell
    effects: Mapping[str, Effect]
    helped: Effect | None  # between the two conditions that were given the same help
    curves: pd.DataFrame  # a row for each condition, seed and validation
    probes: Mapping[str, Any]
    tunings: Mapping[str, Tuning]  # by condition
    mechanism: MechanismFindings | None


def analyse(grid: FinishedGrid, plan: Plan) -> OpmFindings:
    tunings = tune_each_condition(grid.runs, plan)  # before any label opens
    runs = _by_condition_and_seed([run for tuning in tunings.values() for run in tuning.runs])
    data, recipe = grid.runs[0].data, grid.runs[0].recipe
    assert isinstance(recipe, OpmRecipe)
    examples = {split: grid.labelled(data, split) for split in TEST_SPLITS}
    by_run, correct, bins, rejected = [], {}, defaultdict(list), defaultdict(list)
    interventions: dict[int, Interventions] = {}
    for (condition, seed), run in runs.items():
        rows = marked(run, examples)
        by_run.append(cell_accuracies(rows, recipe).assign(condition=condition, seed=seed))
        correct[condition, seed] = rows["right"][rows["split"] == "recombination"].to_numpy()
        bins[condition].append(calibration(rows))
        for split, own in rows[rows["kind"] == Kind.RELATION].groupby("split")["right"]:
            rejected[f"relations_rejected/{split}/{condition}"].append(own.mean())
        if condition == plan.treatment and "without_all" in rows:
            interventions[seed] = summarise(rows, run.evidence["evidence_probes"])
    cells = pd.concat(by_run, ignore_index=True)
    by_seed = withheld_by_seed(cells).drop(columns=ORACLE, errors="ignore")
    effects = effects_of(by_seed, correct, examples["recombination"], plan)
    probes = data.manifest["evidence"]["probes"]

    metrics = _accuracy_metrics(cells) | effect_metrics(effects) | _cost_metrics(runs)
    metrics |= {f"probe/{name}": p["correct"] / p["examples"] for name, p in probes.items()}
    metrics |= {key: float(np.mean(shares)) for key, shares in rejected.items()}
    for condition in by_seed:
        errors, own = calibration_error(bins[condition]), by_seed[condition].dropna()
        metrics |= {f"calibration/{split}/{condition}": float(e) for split, e in errors.items()}
        metrics |= {f"spread/{condition}/{k}": float(own.agg(k)) for k in ("min", "median", "max")}
    metrics["seeds"] = int(cells["seed"].nunique())
    if (rival := effects.get(plan.rival)) and (
        n := units_to_detect(rival.by_seed, plan.margin, plan.level)
    ):
        metrics["seeds_to_detect"] = n

    verdicts = {"h1": decide_h1(effects.get(plan.rival), metrics, plan)}
    verdicts |= {
        f"beats/{c}": decide_control(c, effects.get(c), metrics, plan) for c in plan.controls
    }
    helped = None
    if plan.help:
        between = plan.between(plan.help)
        pair = by_seed.filter([between.treatment, between.rival])
        helped = effects_of(pair, correct, examples["recombination"], between).get(between.rival)
        metrics |= effect_metrics({"helped": helped} if helped else {})
        verdicts["helped"] = decide_h1(helped, metrics, between)
        verdicts["aim"] = _aim(by_seed, plan.help, plan)
    mechanism = None
    if plan.mechanism:
        if len(interventions) < sum(name == plan.treatment for name, _ in runs):
            interventions = {}  # every seed counts, or none does
        mechanism = judge_mechanism(interventions, metrics, probes, plan, plan.mechanism)
        metrics |= mechanism.metrics
        verdicts |= mechanism.verdicts
    curves = pd.concat(
        run.history().assign(condition=name, seed=seed, selected=run.run.manifest["selected_step"])
        for (name, seed), run in runs.items()
    )
    return OpmFindings(
        metrics, verdicts, plan, recipe, cells, effects, helped, curves, probes, tunings, mechanism
    )


def _aim(by_seed: pd.DataFrame, own: Help, plan: Plan) -> Verdict:
    claim = f"{own.treatment} averages at least {own.aim} on withheld cells"
    scores = by_seed.get(own.treatment, pd.Series()).dropna()
    if len(scores) < plan.min_seeds:
        return Verdict(claim, *too_few(len(scores), plan.min_seeds, "seeds"))
    reason = f"{scores.mean():.4f}; {(scores >= own.aim).sum()} of {len(scores)} seeds reach it."
    return Verdict(claim, Outcome.of(scores.mean() >= own.aim), reason)


def _by_condition_and_seed(chosen: Sequence[FinishedRun]) -> Runs:
    runs = {(run.recipe.condition, run.recipe.seed): run for run in chosen}
    if len(runs) < len(chosen) or len({run.data.fingerprint for run in chosen}) > 1:
        raise UsageError(
            "This analysis needs one run for each condition and seed, all on the same data. "
            "Sweep any other key on the command line, which gives a report for each value."
        )
    return runs


def _accuracy_metrics(cells: pd.DataFrame) -> dict[str, float]:
    metrics = {}
    for (split, condition), rows in cells.groupby(["split", "condition"], sort=False):
        metrics[f"accuracy/{split}/{condition}"] = float(rows["accuracy"].mean())
        if rows["withheld"].nunique() > 1:
            for part, own in (("observed", ~rows["withheld"]), ("withheld", rows["withheld"])):
                metrics[f"accuracy/{split}_{part}/{condition}"] = float(
                    rows["accuracy"][own].mean()
                )
    return metrics


def _cost_metrics(runs: Runs) -> dict[str, float]:
    """Means over seeds, where a run traced its costs."""
    costs = {
        key: run.evidence["costs"] | {"seconds": run.run.manifest["training_seconds"]}
        for key, run in runs.items()
        if "costs" in run.evidence
    }
    means = pd.DataFrame([*costs.values()], [name for name, _ in costs]).groupby(level=0).mean()
    return {f"{k}/{name}": float(v) for name, own in means.iterrows() for k, v in own.items()}
