"""The treatment's lead over other conditions on withheld pairs, with its intervals."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from common.results import PairedT, paired_t, percentile_interval, two_level_draws
from common.study import UsageError, stream
from opm.plan import Plan
from opm.task.examples import pair_numbers


@dataclass(frozen=True)
class Effect:
    """The treatment's mean accuracy on withheld pairs, less another condition's."""

    by_seed: pd.Series
    low: float  # the bounds of the bootstrap interval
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
    """Compare the treatment with each other condition in `by_seed`.

    `correct` says, by condition and seed, which of the withheld `examples` were answered correctly.
    """
    by_seed = by_seed.dropna(how="all")
    if plan.treatment not in by_seed or len(by_seed.columns) < 2:
        return {}
    if by_seed.isna().any(axis=None):
        raise UsageError("Effects are paired by seed, so each condition needs the same seeds.")
    by_seed = by_seed.sort_index()  # the order in which seeds were typed must not matter
    world, worlds = pd.factorize(examples["world"])
    pair, present = pd.factorize(pair_numbers(examples))

    def counts(weights: np.ndarray | None = None) -> np.ndarray:
        flat = np.bincount(world * len(present) + pair, weights, len(worlds) * len(present))
        return flat.reshape(len(worlds), len(present))

    correct_counts = [
        np.stack([counts(correct[c, seed]) for c in by_seed], axis=1) for seed in by_seed.index
    ]
    rng = stream(plan.bootstrap_seed, "bootstrap")
    draws = pd.DataFrame(
        two_level_draws(np.stack(correct_counts), counts(), plan.draws, rng),
        columns=by_seed.columns,
    )
    effects = {}
    for other in by_seed.columns.drop(plan.treatment):
        differences = by_seed[plan.treatment] - by_seed[other]
        bounds = percentile_interval((draws[plan.treatment] - draws[other]).to_numpy(), plan.level)
        effects[other] = Effect(differences, *bounds, paired_t(differences, plan.level))
    return effects
