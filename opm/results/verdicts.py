"""The plan's rules for deciding H1, each control, and the aims."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from common.results import Outcome, Verdict, interval, mean_interval, p_value, too_few
from opm.plan import Plan
from opm.results.effects import Effect
from opm.task.terms import Kind


def as_trained(condition: str, metrics: Mapping[str, float]) -> float:
    """Accuracy on observed pairs with the oracle, which even an unaided network trains with."""
    aided = metrics.get(f"with_oracle/interpolation/{condition}")
    return metrics[f"accuracy/interpolation/{condition}"] if aided is None else aided


def decide_h1(effect: Effect | None, metrics: Mapping[str, float], plan: Plan) -> Verdict:
    """Decide whether the treatment beats the rival on withheld pairs by more than the margin.

    Support also needs the treatment to keep up with its peers on observed pairs.
    """

    def verdict(outcome: Outcome, reason: str) -> Verdict:
        claim = f"{plan.treatment} beats {plan.rival} on withheld pairs by more than {plan.margin}"
        return Verdict(claim, outcome, reason)

    needed = (plan.treatment, plan.rival, *plan.interpolation_peers)
    interpolation = {name: metrics.get(f"accuracy/interpolation/{name}", np.nan) for name in needed}
    absent = [name for name, value in interpolation.items() if np.isnan(value)]
    if absent or effect is None:
        return verdict(Outcome.NOT_EVALUABLE, f"It needs runs of {', '.join(absent or needed)}.")
    if len(effect.by_seed) < plan.min_seeds:
        return verdict(*too_few(len(effect.by_seed), plan.min_seeds, "seeds"))

    for name in (plan.rival, plan.treatment) if plan.h1_needs_learning else ():
        if (learnt := as_trained(name, metrics)) < plan.learned:
            reason = (
                f"{name} reached only {learnt:.4f} on observed pairs, below "
                f"{plan.learned}, so no conclusion is drawn from it."
            )
            return verdict(Outcome.INCONCLUSIVE, reason)

    bounds = interval(effect.low, effect.high)
    summary = f"The effect against {plan.rival} is {effect.mean:+.4f} {bounds}"
    if effect.high <= plan.margin:
        return verdict(Outcome.NOT_SUPPORTED, f"{summary}, at most the margin of {plan.margin}.")
    if effect.low <= plan.margin:
        return verdict(
            Outcome.INCONCLUSIVE, f"{summary}, which includes the margin of {plan.margin}."
        )
    for peer in plan.interpolation_peers:
        shortfall = interpolation[peer] - interpolation[plan.treatment]
        if round(shortfall, 12) > plan.interpolation_slack:
            reason = f"{summary}, but its interpolation is {shortfall:.4f} below that of {peer}."
            return verdict(Outcome.INCONCLUSIVE, reason)
    return verdict(Outcome.SUPPORTED, f"{summary}, above the margin of {plan.margin}.")


def decide_control(
    name: str, effect: Effect | None, metrics: Mapping[str, float], plan: Plan
) -> Verdict:
    """Apply H1's rule to a control. The paired t test must also reject, after Holm's correction."""
    against = {"rival": name, "interpolation_peers": (), "h1_needs_learning": True}
    verdict = decide_h1(effect, metrics, plan.model_copy(update=against))
    p = metrics.get(f"delta/{name}/p_holm", 0)  # absent where all seeds differ alike
    if verdict.outcome is Outcome.SUPPORTED and p > 1 - plan.level:
        reason = f"{verdict.reason} But p is {p_value(p)} after Holm."
        return Verdict(verdict.claim, Outcome.INCONCLUSIVE, reason)
    return verdict


def decide_aim(by_seed: pd.DataFrame, condition: str, aim: float, plan: Plan) -> Verdict:
    claim = f"{condition} averages at least {aim} on withheld pairs"
    return Verdict(claim, *_reaches(by_seed.get(condition, pd.Series()).dropna(), aim, plan))


def decide_shortcut(by_seed: pd.DataFrame, best: float, plan: Plan) -> Verdict:
    claim = f"{plan.treatment} beats the best shortcut on withheld pairs"
    scores = by_seed.get(plan.treatment, pd.Series()).dropna()
    outcome, reason = _reaches(scores, np.nextafter(best, 2), plan)
    return Verdict(claim, outcome, f"The shortcut scores {best:.4f}. The model: {reason}")


def decide_each_kind(by_kind: pd.DataFrame, aim: float, plan: Plan) -> Verdict:
    """The kind of false example whose interval reaches lowest decides, unless another surely fails.

    `by_kind` has a row for each condition and seed.
    """
    claim = f"{plan.treatment} rejects at least {aim} of each kind of false example"
    ours = by_kind[by_kind.index.get_level_values("condition") == plan.treatment]
    if len(ours) < plan.min_seeds:
        return Verdict(claim, *too_few(len(ours), plan.min_seeds, "seeds"))
    bounds = {kind: mean_interval(ours[kind], plan.level) for kind in ours if kind != Kind.TRUE}
    worst = min(bounds, key=lambda kind: (bounds[kind][1] >= aim, bounds[kind][0]))
    outcome, reason = _reaches(ours[worst], aim, plan)
    return Verdict(claim, outcome, f"The worst kind is {worst}: {reason}")


def _reaches(scores: pd.Series, aim: float, plan: Plan) -> tuple[Outcome, str]:
    if len(scores) < plan.min_seeds:
        return too_few(len(scores), plan.min_seeds, "seeds")
    bounds = mean_interval(scores, plan.level)
    reason = (
        f"{scores.mean():.4f}, with a t interval of {interval(*bounds)}; "
        f"{(scores >= aim).sum()} of {len(scores)} seeds reach it."
    )
    return Outcome.of_aim(aim, *bounds), reason
