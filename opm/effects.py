"""The treatment's effect on withheld cells, and the decisions that rest on it."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from common.results import (
    Outcome,
    PairedT,
    Verdict,
    holm,
    interval,
    p_value,
    paired_t,
    percentile_interval,
    too_few,
    two_level_draws,
)
from common.study import UsageError, stream
from opm.examples import cell_numbers
from opm.plan import Plan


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


def effects_of(
    by_seed: pd.DataFrame,
    correct: Mapping[tuple[str, int], np.ndarray],
    examples: pd.DataFrame,
    plan: Plan,
) -> dict[str, Effect]:
    """Against each other column of `by_seed`."""
    by_seed = by_seed.dropna(how="all")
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


def effect_metrics(effects: Mapping[str, Effect]) -> dict[str, float]:
    metrics: dict[str, float] = {}
    tested = {name: effect.t.p for name, effect in effects.items() if effect.t}
    adjusted = dict(zip(tested, holm([*tested.values()]), strict=True))
    for name, effect in effects.items():
        parts = {"": effect.mean, "/low": effect.low, "/high": effect.high}
        if t := effect.t:
            parts |= {"/t_low": t.low, "/t_high": t.high, "/p": t.p, "/p_holm": adjusted[name]}
        metrics |= {f"delta/{name}{suffix}": value for suffix, value in parts.items()}
    return metrics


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
        return verdict(*too_few(len(effect.by_seed), plan.min_seeds, "seeds"))

    for name in (plan.rival, plan.treatment) if plan.h1_needs_learning else ():
        if interpolation[name] < plan.learned:
            reason = (
                f"{name} reached only {interpolation[name]:.4f} on observed cells, below "
                f"{plan.learned}, so no conclusion is drawn from it."
            )
            return verdict(Outcome.INCONCLUSIVE, reason)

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


def decide_control(
    name: str, effect: Effect | None, metrics: Mapping[str, float], plan: Plan
) -> Verdict:
    """H1's rule, and a paired t test that must also reject after Holm over all the contrasts."""
    against = {"rival": name, "interpolation_peers": (), "h1_needs_learning": True}
    verdict = decide_h1(effect, metrics, plan.model_copy(update=against))
    p = metrics.get(f"delta/{name}/p_holm", 0)  # absent where all seeds differ alike
    if verdict.outcome is Outcome.SUPPORTED and p > 1 - plan.level:
        reason = f"{verdict.reason} But p is {p_value(p)} after Holm."
        return Verdict(verdict.claim, Outcome.INCONCLUSIVE, reason)
    return verdict
