"""Accuracy by cell, the effects on withheld cells, and the decision on H1."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from common.errors import UsageError
from common.reporting.findings import Findings, Outcome, Verdict
from common.reporting.formats import interval
from common.seeds import stream
from common.stats.bootstrap import percentile_interval, two_level_draws
from common.stats.paired import PairedT, holm, paired_t
from common.store.finished import FinishedGrid, FinishedRun
from opm.examples import cell_numbers
from opm.plan import Plan
from opm.recipe import OpmRecipe
from opm.task import CELLS, TEST_SPLITS

ORACLE = "oracle_symbolic"


@dataclass(frozen=True)
class Effect:
    """The treatment's mean accuracy on withheld cells, less another condition's."""

    by_seed: pd.Series
    low: float
    high: float
    t: PairedT | None

    @property
    def mean(self) -> float:
        return float(self.by_seed.mean())


@dataclass(frozen=True)
class OpmFindings(Findings):
    plan: Plan
    recipe: OpmRecipe  # of one run; its data is that of all
    cells: pd.DataFrame  # a row for each condition, seed, split and cell
    effects: Mapping[str, Effect]
    curves: pd.DataFrame  # a row for each condition, seed and validation
    probes: Mapping[str, Any]


def analyse(grid: FinishedGrid, plan: Plan) -> OpmFindings:
    runs = _by_condition_and_seed(grid)
    data, recipe = grid.runs[0].data, grid.runs[0].recipe
    assert isinstance(recipe, OpmRecipe)
    examples = {split: grid.labelled(data, split) for split in TEST_SPLITS}
    correct = {key: _correct(run, examples) for key, run in runs.items()}
    cells = _cell_accuracies(correct, examples, recipe)
    on_withheld = {key: by_split["recombination"] for key, by_split in correct.items()}
    effects = _effects(cells, on_withheld, examples["recombination"], plan)
    metrics = _accuracy_metrics(cells) | _effect_metrics(effects)
    probes = data.manifest["evidence"]["probes"]
    metrics |= {f"probe/{name}": p["correct"] / p["examples"] for name, p in probes.items()}
    metrics["seeds"] = int(cells["seed"].nunique())
    curves = [
        run.history().assign(
            condition=condition, seed=seed, selected=run.run.manifest["selected_step"]
        )
        for (condition, seed), run in runs.items()
    ]
    verdicts = {"h1": decide_h1(effects.get(plan.rival), metrics, plan)}
    return OpmFindings(metrics, verdicts, plan, recipe, cells, effects, pd.concat(curves), probes)


def decide_h1(effect: Effect | None, metrics: Mapping[str, float], plan: Plan) -> Verdict:
    def verdict(outcome: Outcome, reason: str) -> Verdict:
        claim = f"{plan.treatment} beats {plan.rival} on withheld cells by more than {plan.margin}"
        return Verdict(claim, outcome, reason)

    needed = (plan.treatment, plan.rival, *plan.interpolation_peers)
    interpolation = {name: metrics.get(f"accuracy/interpolation/{name}", np.nan) for name in needed}
    absent = [name for name, value in interpolation.items() if np.isnan(value)]
    if absent or effect is None:
        return verdict(Outcome.NOT_EVALUABLE, f"It needs runs of {', '.join(absent or needed)}.")
    if len(effect.by_seed) < plan.min_seeds:
        count = len(effect.by_seed)
        return verdict(Outcome.NOT_EVALUABLE, f"It needs {plan.min_seeds} seeds and has {count}.")

    bounds = interval(effect.low, effect.high)
    found = f"The effect against {plan.rival} is {effect.mean:+.4f} {bounds}"
    if effect.high <= plan.margin:
        return verdict(Outcome.NOT_SUPPORTED, f"{found}, at most the margin of {plan.margin}.")
    if effect.low <= plan.margin:
        return verdict(
            Outcome.INCONCLUSIVE, f"{found}, which includes the margin of {plan.margin}."
        )
    for peer in plan.interpolation_peers:
        shortfall = interpolation[peer] - interpolation[plan.treatment]
        if round(shortfall, 12) > plan.interpolation_slack:
            reason = f"{found}, but its interpolation is {shortfall:.4f} below that of {peer}."
            return verdict(Outcome.INCONCLUSIVE, reason)
    return verdict(Outcome.SUPPORTED, f"{found}, above the margin of {plan.margin}.")


def _by_condition_and_seed(grid: FinishedGrid) -> dict[tuple[str, int], FinishedRun]:
    runs = {(run.recipe.condition, run.recipe.seed): run for run in grid.runs}
    if len(runs) < len(grid.runs) or len({run.data.fingerprint for run in grid.runs}) > 1:
        raise UsageError(
            "This analysis needs one run for each condition and seed, all on the same data. "
            "Sweep any other key on the command line, which gives a report for each value."
        )
    return runs


def _correct(run: FinishedRun, examples: Mapping[str, pd.DataFrame]) -> dict[str, np.ndarray]:
    predictions = run.predictions().sort_values("example")
    return {
        str(split): rows["prediction"].to_numpy() == examples[split]["label"].to_numpy()
        for split, rows in predictions.groupby("split")
    }


def _cell_accuracies(
    correct: Mapping[tuple[str, int], Mapping[str, np.ndarray]],
    examples: Mapping[str, pd.DataFrame],
    recipe: OpmRecipe,
) -> pd.DataFrame:
    rows = []
    for split, table in examples.items():
        cell = cell_numbers(table)
        for name, size, number in zip(CELLS, np.bincount(cell), range(len(CELLS)), strict=False):
            if size:
                own, withheld = cell == number, name in recipe.data.withheld
                rows += [
                    (*key, split, name, withheld, by_split[split][own].mean())
                    for key, by_split in correct.items()
                ]
    return pd.DataFrame(
        rows, columns=["condition", "seed", "split", "cell", "withheld", "accuracy"]
    )


def withheld_by_seed(cells: pd.DataFrame) -> pd.DataFrame:
    """Mean accuracy over the withheld cells: a row for each seed, a column for each condition."""
    rows = cells[cells["split"] == "recombination"]
    return rows.pivot_table("accuracy", "seed", "condition", sort=False)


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


def _effects(
    cells: pd.DataFrame,
    correct: Mapping[tuple[str, int], np.ndarray],
    examples: pd.DataFrame,
    plan: Plan,
) -> dict[str, Effect]:
    by_seed = withheld_by_seed(cells).drop(columns=ORACLE, errors="ignore").dropna(how="all")
    if plan.treatment not in by_seed or len(by_seed.columns) < 2:
        return {}
    if by_seed.isna().any(axis=None):
        raise UsageError("Effects are paired by seed, so each condition needs the same seeds.")
    by_seed = by_seed.sort_index()  # the order in which seeds were typed must not matter
    world, worlds = pd.factorize(examples["world"])
    cell, present = pd.factorize(cell_numbers(examples))

    def counts(weights: np.ndarray | None = None) -> np.ndarray:
        flat = np.bincount(world * len(present) + cell, weights, len(worlds) * len(present))
        return flat.reshape(len(worlds), len(present))

    right = [
        np.stack([counts(correct[c, seed]) for c in by_seed], axis=1) for seed in by_seed.index
    ]
    rng = stream(plan.bootstrap_seed, "bootstrap")
    draws = pd.DataFrame(
        two_level_draws(np.stack(right), counts(), plan.draws, rng), columns=by_seed.columns
    )
    effects = {}
    for other in by_seed.columns.drop(plan.treatment):
        differences = by_seed[plan.treatment] - by_seed[other]
        bounds = percentile_interval((draws[plan.treatment] - draws[other]).to_numpy(), plan.level)
        effects[other] = Effect(differences, *bounds, paired_t(differences, plan.level))
    return effects


def _effect_metrics(effects: Mapping[str, Effect]) -> dict[str, float]:
    metrics: dict[str, float] = {}
    tested = {name: effect.t.p for name, effect in effects.items() if effect.t}
    adjusted = dict(zip(tested, holm([*tested.values()]), strict=True))
    for name, effect in effects.items():
        parts = {"": effect.mean, "/low": effect.low, "/high": effect.high}
        if t := effect.t:
            parts |= {"/t_low": t.low, "/t_high": t.high, "/p": t.p, "/p_holm": adjusted[name]}
        metrics |= {f"delta/{name}{suffix}": value for suffix, value in parts.items()}
    return metrics
