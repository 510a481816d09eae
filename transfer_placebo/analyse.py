"""The audit, the gate and each contrast of a placebo experiment."""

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
from transfer_placebo.scores import Scored, Setting, score

Fits = Mapping[int, Scored]  # by world
Arms = Mapping[Setting, Mapping[str, Fits]]  # by setting, then by condition


@dataclass(frozen=True)
class PlaceboFindings(Findings):
    plan: Plan
    arms: Arms
    contrasts: Mapping[str, Comparison]  # those of the plan
    matched: Mapping[tuple[Setting, str, str], Comparison]  # each arm against its own placebo


def analyse(grid: FinishedGrid, plan: Plan) -> PlaceboFindings:
    arms: dict[Setting, dict[str, dict[int, Scored]]] = defaultdict(lambda: defaultdict(dict))
    for fit in (score(grid, run) for run in grid.runs):
        arms[fit.setting][fit.condition][fit.world] = fit
    matched = {
        (setting, one, other): _audited(by_condition[one], by_condition[other], plan)
        for setting, by_condition in arms.items()
        for one in by_condition
        for other in by_condition
        if PLACEBO_OF.get(_any(by_condition[one]).arm) is _any(by_condition[other]).arm
    }

    metrics: dict[str, float] = {}
    contrasts, verdicts = {}, {}
    for name, contrast in plan.contrasts.items():
        own = _arms_of(name, contrast, arms)
        treatment, control = (own.get(each, {}) for each in (contrast.treatment, contrast.control))
        contrasts[name] = compare(treatment, control, plan)
        claim = f"{contrast.treatment} beats {contrast.control} on nested target expressions"
        verdicts[name] = Verdict(claim, *contrasts[name].decide())
        metrics.setdefault("eligible_worlds", len(contrasts[name].pairs))
        metrics |= {f"{name}/{key}": v for key, v in _contrast_metrics(contrasts[name]).items()}
        for condition, fits in own.items():
            for key, value in mean_scores(fits).items():  # a bare name is the first contrast's
                metrics.setdefault(f"{key}/{condition}", value)
        if treatment:
            metrics[f"accuracy/{name}"] = mean_scores(treatment)["accuracy"]
    for setting, by_condition in arms.items():
        suffix = "".join(f"/{key}={value}" for key, value in setting)
        for condition, fits in by_condition.items():
            metrics |= {f"{key}/{condition}{suffix}": v for key, v in mean_scores(fits).items()}
    metrics["audited_pairs"] = sum(
        len(each.pairs) + len(each.excluded) for each in matched.values()
    )
    return PlaceboFindings(metrics, verdicts, plan, arms, contrasts, matched)


def compare(treatment: Fits, control: Fits, plan: Plan) -> Comparison:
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
    """Over all the worlds that were run, eligible or not."""
    means = pd.DataFrame([fit.scores for fit in fits.values()]).mean()
    return {str(name): float(value) for name, value in means.items()}


def _audited(structure: Fits, placebo: Fits, plan: Plan) -> Comparison:
    for world in structure.keys() & placebo.keys():
        fits = structure[world], placebo[world]
        audit_curricula(world, *(fit.train for fit in fits))
        audit_budgets(world, *(fit.run.evidence.get("budget", {}) for fit in fits))
    return compare(structure, placebo, plan)


def _arms_of(name: str, contrast: Contrast, arms: Arms) -> Mapping[str, Fits]:
    found = [
        own for setting, own in arms.items() if contrast.setting.items() <= dict(setting).items()
    ]
    if len(found) > 1:
        raise UsageError(
            f"The contrast '{name}' fits {len(found)} settings of the grid. "
            f"Name one under plan.contrasts.{name}.setting."
        )
    return found[0] if found else {}


def _contrast_metrics(found: Comparison) -> dict[str, float]:
    worlds, plan = len(found.pairs), found.plan
    metrics: dict[str, float] = dict(zip(("wins", "losses", "ties"), found.record, strict=True))
    metrics |= {"worlds": worlds, "excluded": len(found.excluded)}
    if not worlds:
        return metrics
    metrics |= {"p": float(found.p), "difference": float(found.differences.mean())}
    metrics |= {f"power/{rate}": sign_power(worlds, rate, plan.alpha) for rate in plan.win_rates}
    if (t := found.t) and (equivalence := found.equivalence_p) is not None:
        metrics |= {"low": t.low, "high": t.high, "equivalence_p": equivalence}
    if needed := units_to_detect(found.differences, plan.equivalence, 1 - plan.alpha):
        metrics["worlds_to_detect"] = needed
    return metrics


def _any(fits: Fits) -> Scored:
    return next(iter(fits.values()))
