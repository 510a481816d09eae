"""The decisions of the three kinds of experiment: reproduction, diagnosis and repair."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pandas as pd

from common.results import Outcome, Verdict, interval, mean_interval, too_few
from owner_field.plan import Diagnosis, Plan, Repair, Reproduction
from owner_field.scores import Result, ScoredFork

Forks = Mapping[int, ScoredFork]  # by seed
Variants = Mapping[str, Forks]


@dataclass(frozen=True)
class Effect:
    """What one intervention adds to the hidden score, paired by seed."""

    mean: float
    low: float
    high: float
    retention: float
    informative: bool  # both sides were acquired, on enough seeds


def effect(treated: Forks, baseline: Forks, plan: Plan) -> Effect | None:
    seeds = sorted(treated.keys() & baseline.keys())
    if not seeds:
        return None
    gains = pd.DataFrame([treated[seed].final - baseline[seed].final for seed in seeds])
    acquired = all(
        side[s].result is not Result.NOT_ACQUIRED for side in (treated, baseline) for s in seeds
    )
    return Effect(
        float(gains["hidden"].mean()),
        *mean_interval(gains["hidden"], plan.level),
        float(gains["retention"].mean()),
        informative=acquired and len(seeds) >= plan.min_seeds,
    )


def reproduction_verdicts(variants: Variants, own: Reproduction, plan: Plan) -> dict[str, Verdict]:
    forks = variants.get(own.variant, {})
    results = ", ".join(
        f"{result} on {n}" for result, n in Counter(f.result for f in forks.values()).items()
    )
    return {
        "memorisation": _on_each_seed(
            f"{own.variant} acquires its examples and fails on hidden owners",
            forks,
            lambda fork: fork.result is Result.MEMORISED,
            f"Hidden: {_counts(forks, 'hidden')}; {results} seeds.",
            plan,
        ),
        "retention_collapse": _on_each_seed(
            f"{own.variant} keeps at most {own.collapsed} of the retention items",
            forks,
            lambda fork: fork.final["retention"] <= own.collapsed,
            f"Retention: {_counts(forks, 'retention')}.",
            plan,
        ),
    }


def repair_verdicts(variants: Variants, own: Repair, plan: Plan) -> dict[str, Verdict]:
    forks = variants.get(own.variant, {})
    hard = {seed: fork for seed, fork in forks.items() if "hidden_hard" in fork.sizes}
    lost = ", ".join(str(fork.lost) for fork in forks.values())
    return {
        "repair": _on_each_seed(
            f"{own.variant} answers every hidden example and loses no retention item",
            forks,
            lambda fork: (
                fork.result is Result.GENERALISED and fork.final["hidden"] == 1 and not fork.lost
            ),
            f"Hidden: {_counts(forks, 'hidden')}. Retention items lost: {lost}.",
            plan,
        ),
        "hard_set": _on_each_seed(
            f"{own.variant} scores at least {own.hard} on the hard set",
            hard,
            lambda fork: fork.final["hidden_hard"] >= own.hard,
            f"Hard set: {_counts(hard, 'hidden_hard')}.",
            plan,
        ),
    }


def diagnosis_verdicts(
    effects: Mapping[tuple[str, str], Effect], own: Diagnosis
) -> dict[str, Verdict]:
    """A cause, if some intervention's gain is surely above the bar; none, if all are surely not."""
    verdicts = {}
    for name, suspect in own.suspects.items():
        claim = f"A cause of the failure on hidden owners is {suspect.description}"
        found = {pair[0]: effects.get(pair) for pair in suspect.interventions.items()}
        usable = {variant: each for variant, each in found.items() if each and each.informative}
        if not usable or None in found.values():
            reason = "It needs all its interventions, one of them acquired on enough seeds."
            verdicts[name] = Verdict(claim, Outcome.NOT_EVALUABLE, reason)
            continue
        variant, best = max(usable.items(), key=lambda item: item[1].low)
        outcome = Outcome.INCONCLUSIVE
        if best.low > own.effect:
            outcome = Outcome.SUPPORTED
        elif all(each.high <= own.effect for each in usable.values()):
            outcome = Outcome.NOT_SUPPORTED
        reason = (
            f"The surest gain is {best.mean:+.4f} {interval(best.low, best.high)}, with {variant}."
        )
        if unusable := [variant for variant in found if variant not in usable]:
            reason += f" Not acquired, so left out: {', '.join(unusable)}."
        verdicts[name] = Verdict(claim, outcome, reason)
    return verdicts


def _on_each_seed(
    claim: str, forks: Forks, holds: Callable[[ScoredFork], bool], evidence: str, plan: Plan
) -> Verdict:
    claim += ", on each seed"
    if len(forks) < plan.min_seeds:
        return Verdict(claim, *too_few(len(forks), plan.min_seeds, "seeds"))
    return Verdict(claim, Outcome.of(all(map(holds, forks.values()))), evidence)


def _counts(forks: Forks, name: str) -> str:
    return ", ".join(
        f"{round(f.final[name] * f.sizes[name])}/{f.sizes[name]}" for f in forks.values()
    )
