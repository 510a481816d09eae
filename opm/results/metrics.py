"""The named numbers of an OPM report. `docs/opm.md` lists them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from common.results import holm, units_to_detect
from opm.plan import Plan
from opm.results.effects import Effect
from opm.results.scores import Runs, Scores, calibration_error, kinds_by_seed


def accuracy_metrics(accuracies: pd.DataFrame) -> dict[str, float]:
    metrics = {}
    for (split, condition), rows in accuracies.groupby(["split", "condition"], sort=False):
        metrics[f"accuracy/{split}/{condition}"] = float(rows["accuracy"].mean())
        if rows["withheld"].nunique() > 1:
            for group, in_group in (
                ("observed", ~rows["withheld"]),
                ("withheld", rows["withheld"]),
            ):
                metrics[f"accuracy/{split}_{group}/{condition}"] = float(
                    rows["accuracy"][in_group].mean()
                )
    return metrics


def effect_metrics(effects: Mapping[str, Effect]) -> dict[str, float]:
    metrics: dict[str, float] = {}
    tested = {name: effect.t.p for name, effect in effects.items() if effect.t}
    adjusted = dict(zip(tested, holm([*tested.values()]), strict=True))
    for name, effect in effects.items():
        by_suffix = {"": effect.mean, "/low": effect.low, "/high": effect.high}
        if t := effect.t:
            by_suffix |= {"/t_low": t.low, "/t_high": t.high, "/p": t.p, "/p_holm": adjusted[name]}
        metrics |= {f"delta/{name}{suffix}": value for suffix, value in by_suffix.items()}
    return metrics


def cost_metrics(runs: Runs) -> dict[str, float]:
    """Each condition's mean costs over seeds. The oracle has no network, and so no costs."""
    costs = {
        key: run.evidence["costs"] | {"seconds": run.run.manifest["training_seconds"]}
        for key, run in runs.items()
        if "costs" in run.evidence
    }
    means = pd.DataFrame([*costs.values()], [name for name, _ in costs]).groupby(level=0).mean()
    return {f"{k}/{name}": float(v) for name, row in means.iterrows() for k, v in row.items()}


def leakage_metrics(probes: Mapping[str, Mapping[str, int]]) -> dict[str, float]:
    return {f"probe/{name}": probe["correct"] / probe["examples"] for name, probe in probes.items()}


def untrained_probe_metrics(runs: Runs, treatment: str) -> dict[str, float]:
    """The evidence probes' accuracy on each seed's network as it was before training."""
    return {
        f"untrained_probe/{seed}/{name}": probe["correct"] / probe["examples"]
        for (condition, seed), run in runs.items()
        for name, probe in run.evidence.get("untrained_probes", {}).items()
        if condition == treatment
    }


def relation_metrics(scores: Scores) -> dict[str, float]:
    return {
        f"relations_rejected/{split}/{condition}": float(np.mean(shares))
        for (split, condition), shares in scores.relations_rejected.items()
    }


def link_metrics(scores: Scores, shortcuts: pd.DataFrame) -> dict[str, float]:
    """Accuracy by kind of example and by aid, and that of the shortcuts, which are by pair."""
    by_kind = kinds_by_seed(scores.links).groupby("condition").mean().stack()
    by_shortcut = {**shortcuts.mean(), "best": shortcuts.max(axis=1).mean()}
    return (
        {f"links/{kind}/{name}": float(score) for (name, kind), score in by_kind.items()}
        | {"/".join(key): float(np.mean(seeds)) for key, seeds in scores.by_aid.items()}
        | {f"shortcut/{name}": float(score) for name, score in by_shortcut.items()}
    )


def calibration_and_spread_metrics(scores: Scores, by_seed: pd.DataFrame) -> dict[str, float]:
    """The calibration error and the range over seeds of each condition in `by_seed`."""
    metrics = {}
    for condition in by_seed:
        for split, error in calibration_error(scores.calibration_bins[condition]).items():
            metrics[f"calibration/{split}/{condition}"] = float(error)
        for statistic, value in by_seed[condition].dropna().agg(["min", "median", "max"]).items():
            metrics[f"spread/{condition}/{statistic}"] = float(value)
    return metrics


def seed_metrics(scores: Scores, against_rival: Effect | None, plan: Plan) -> dict[str, float]:
    """How many seeds were run, and how many it would take to detect an effect of the margin."""
    metrics: dict[str, float] = {"seeds": int(scores.accuracies["seed"].nunique())}
    if against_rival and (
        needed := units_to_detect(against_rival.by_seed, plan.margin, plan.level)
    ):
        metrics["seeds_to_detect"] = needed
    return metrics
