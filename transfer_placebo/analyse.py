"""Auditing the matched arms, and turning their scores into metrics and verdicts."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from common.results import Findings, FinishedGrid, Verdict, sign_power, units_to_detect
from common.study import UsageError
from transfer_placebo.audit import audit_budgets, audit_curricula
from transfer_placebo.contrasts import Comparison
from transfer_placebo.plan import Contrast, Plan
from transfer_placebo.recipe import PLACEBO_OF
from transfer_placebo.scores import ScoredFit, Setting, score_fit

Fits = Mapping[int, ScoredFit]  # by world
Arms = Mapping[Setting, Mapping[str, Fits]]  # by setting, then by condition


@dataclass(frozen=True)
class PlaceboFindings(Findings):
    plan: Plan
    arms: Arms
    contrasts: Mapping[str, Comparison]  # the plan's contrasts, by name
    # Each arm against its placebo, by setting and the two conditions.
    matched: Mapping[tuple[Setting, str, str], Comparison]

    def unit_scores(self) -> pd.DataFrame:
        return pd.DataFrame(
            {**dict(setting), "condition": name, "world": world, "passed_gate": not fit.fault}
            | {**fit.scores}
            for setting, by_condition in self.arms.items()
            for name, fits in by_condition.items()
            for world, fit in fits.items()
        )


def analyse(grid: FinishedGrid, plan: Plan) -> PlaceboFindings:
    arms: dict[Setting, dict[str, dict[int, ScoredFit]]] = defaultdict(lambda: defaultdict(dict))
    for fit in (score_fit(grid, run) for run in grid.runs):
        arms[fit.setting][fit.condition][fit.world] = fit
    matched = {
        (setting, treatment, control): _audit_and_compare(treated, controls, plan)
        for setting, by_condition in arms.items()
        for treatment, treated in by_condition.items()
        for control, controls in by_condition.items()
        if PLACEBO_OF.get(_first(treated).arm) is _first(controls).arm
    }

    metrics: dict[str, float] = {}
    contrasts, verdicts = {}, {}
    for name, contrast in plan.contrasts.items():
        by_condition = _arms_in_setting(name, contrast, arms)
        treatment = by_condition.get(contrast.treatment, {})
        control = by_condition.get(contrast.control, {})
        contrasts[name] = compare(treatment, control, plan)
        claim = f"{contrast.treatment} beats {contrast.control} on nested target expressions"
        verdicts[name] = Verdict(claim, *contrasts[name].decide())
        metrics.setdefault("eligible_worlds", len(contrasts[name].pairs))
        metrics |= {f"{name}/{key}": v for key, v in _contrast_metrics(contrasts[name]).items()}
        for condition, fits in by_condition.items():
            for key, value in mean_scores(fits).items():  # a bare name is the first contrast's
                metrics.setdefault(f"{key}/{condition}", value)
        if treatment:
            means = mean_scores(treatment)
            shortcuts = {key: mean for key, mean in means.items() if key.startswith("shortcut/")}
            metrics |= {f"{name}/{key}": mean for key, mean in shortcuts.items()}
            metrics[f"{name}/shortcut/best"] = max(shortcuts.values())
            metrics[f"accuracy/{name}"] = means["accuracy"]
    for setting, by_condition in arms.items():
        suffix = "".join(f"/{key}={value}" for key, value in setting)
        for condition, fits in by_condition.items():
            metrics |= {f"{key}/{condition}{suffix}": v for key, v in mean_scores(fits).items()}
    metrics["audited_pairs"] = sum(
        len(comparison.pairs) + len(comparison.excluded) for comparison in matched.values()
    )
    return PlaceboFindings(metrics, verdicts, plan, arms, contrasts, matched)


def compare(treatment: Fits, control: Fits, plan: Plan) -> Comparison:
    """Pair two arms by world, leaving out each world in which either fit fails the gate."""
    pairs, excluded = {}, {}
    for world in sorted(treatment.keys() & control.keys()):
        fits = treatment[world], control[world]
        if faults := [f"{fit.condition} {fit.fault}" for fit in fits if fit.fault]:
            excluded[world] = "; ".join(faults)
        else:
            pairs[world] = [fit.scores["accuracy"] for fit in fits]
    table = pd.DataFrame([*pairs.values()], [*pairs], ["treatment", "control"], dtype=float)
    return Comparison(table, excluded, plan)


def mean_scores(fits: Fits) -> dict[str, float]:
    """An arm's mean scores over all the worlds that were run, eligible or not."""
    means = pd.DataFrame([fit.scores for fit in fits.values()]).mean()
    return {str(name): float(value) for name, value in means.items()}


def _audit_and_compare(structure: Fits, placebo: Fits, plan: Plan) -> Comparison:
    for world in structure.keys() & placebo.keys():
        fits = structure[world], placebo[world]
        audit_curricula(world, *(fit.train for fit in fits))
        audit_budgets(world, *(fit.run.evidence.get("budget", {}) for fit in fits))
    return compare(structure, placebo, plan)


def _arms_in_setting(name: str, contrast: Contrast, arms: Arms) -> Mapping[str, Fits]:
    """The arms in the one setting of the grid that the contrast names."""
    matching = [
        by_condition
        for setting, by_condition in arms.items()
        if contrast.setting.items() <= dict(setting).items()
    ]
    if len(matching) > 1:
        raise UsageError(
            f"The contrast '{name}' fits {len(matching)} settings of the grid. "
            f"Name one under plan.contrasts.{name}.setting."
        )
    return matching[0] if matching else {}


def _contrast_metrics(comparison: Comparison) -> dict[str, float]:
    worlds, plan = len(comparison.pairs), comparison.plan
    metrics: dict[str, float] = dict(
        zip(("wins", "losses", "ties"), comparison.record, strict=True)
    )
    metrics |= {"worlds": worlds, "excluded": len(comparison.excluded)}
    if not worlds:
        return metrics
    metrics |= {"p": float(comparison.p), "difference": float(comparison.differences.mean())}
    metrics |= {f"power/{rate}": sign_power(worlds, rate, plan.alpha) for rate in plan.win_rates}
    if (t := comparison.t) and (equivalence := comparison.equivalence_p) is not None:
        metrics |= {"low": t.low, "high": t.high, "equivalence_p": equivalence}
    if needed := units_to_detect(comparison.differences, plan.equivalence, 1 - plan.alpha):
        metrics["worlds_to_detect"] = needed
    return metrics


def _first(fits: Fits) -> ScoredFit:
    return next(iter(fits.values()))
