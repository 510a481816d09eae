"""The decisions of the three kinds of experiment: reproduction, diagnosis and repair."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pandas as pd

from common.results import Outcome, Verdict, interval, mean_interval, too_few
from owner_field.plan import Diagnosis, Plan, Repair, Reproduction
from owner_field.scores import ForkClass, ScoredFork

Forks = Mapping[int, ScoredFork]  # by seed
Variants = Mapping[str, Forks]


@dataclass(frozen=True)
class Effect:
    """What one intervention adds to the hidden score, paired by seed."""

    mean: float
    low: float
    high: float
    retention: float  # the mean change in retention
    informative: bool  # both sides were acquired, on enough seeds


def paired_effect(treated: Forks, baseline: Forks, plan: Plan) -> Effect | None:
    seeds = sorted(treated.keys() & baseline.keys())
    if not seeds:
        return None
    gains = pd.DataFrame([treated[seed].final - baseline[seed].final for seed in seeds])
    acquired = all(
        side[seed].fork_class is not ForkClass.NOT_ACQUIRED
        for side in (treated, baseline)
        for seed in seeds
    )
    return Effect(
        float(gains["hidden"].mean()),
        *mean_interval(gains["hidden"], plan.level),
        float(gains["retention"].mean()),
        informative=acquired and len(seeds) >= plan.min_seeds,
    )


def reproduction_verdicts(
    variants: Variants, claim: Reproduction, plan: Plan
) -> dict[str, Verdict]:
    forks = variants.get(claim.variant, {})
    counts = Counter(fork.fork_class for fork in forks.values())
    classes = ", ".join(f"{fork_class} on {count}" for fork_class, count in counts.items())
    return {
        "memorisation": _on_each_seed(
            f"{claim.variant} acquires its examples and fails on hidden owners",
            forks,
            lambda fork: fork.fork_class is ForkClass.MEMORISED,
            f"Hidden: {_counts(forks, 'hidden')}; {classes} seeds.",
            plan,
        ),
        "retention_collapse": _on_each_seed(
            f"{claim.variant} keeps at most {claim.collapsed} of the retention items",
            forks,
            lambda fork: fork.final["retention"] <= claim.collapsed,
            f"Retention: {_counts(forks, 'retention')}.",
            plan,
        ),
    }


def repair_verdicts(variants: Variants, claim: Repair, plan: Plan) -> dict[str, Verdict]:
    forks = variants.get(claim.variant, {})
    hard = {seed: fork for seed, fork in forks.items() if "hidden_hard" in fork.sizes}
    lost = ", ".join(str(fork.lost) for fork in forks.values())
    return {
        "repair": _on_each_seed(
            f"{claim.variant} answers every hidden example and loses no retention item",
            forks,
            lambda fork: (
                fork.fork_class is ForkClass.GENERALISED
                and fork.final["hidden"] == 1
                and not fork.lost
            ),
            f"Hidden: {_counts(forks, 'hidden')}. Retention items lost: {lost}.",
            plan,
        ),
        "hard_set": _on_each_seed(
            f"{claim.variant} scores at least {claim.hard} on the hard set",
            hard,
            lambda fork: fork.final["hidden_hard"] >= claim.hard,
            f"Hard set: {_counts(hard, 'hidden_hard')}.",
            plan,
        ),
    }


def diagnosis_verdicts(
    effects: Mapping[tuple[str, str], Effect], diagnosis: Diagnosis
) -> dict[str, Verdict]:
    """Decide whether each suspect is a cause.

    It is one if the interval of some intervention's gain lies above the plan's threshold, and it is
    not if no interval reaches above that threshold.
    """
    verdicts = {}
    for name, suspect in diagnosis.suspects.items():
        claim = f"A cause of the failure on hidden owners is {suspect.description}"
        measured = {
            variant: effects.get((variant, baseline))
            for variant, baseline in suspect.interventions.items()
        }
        usable = {variant: gain for variant, gain in measured.items() if gain and gain.informative}
        if not usable or None in measured.values():
            reason = "It needs all its interventions, one of them acquired on enough seeds."
            verdicts[name] = Verdict(claim, Outcome.NOT_EVALUABLE, reason)
            continue
        variant, best = max(usable.items(), key=lambda item: item[1].low)
        outcome = Outcome.INCONCLUSIVE
        if best.low > diagnosis.effect:
            outcome = Outcome.SUPPORTED
        elif all(gain.high <= diagnosis.effect for gain in usable.values()):
            outcome = Outcome.NOT_SUPPORTED
        reason = (
            f"The surest gain is {best.mean:+.4f} {interval(best.low, best.high)}, with {variant}."
        )
        if unusable := [variant for variant in measured if variant not in usable]:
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
        f"{round(fork.final[name] * fork.sizes[name])}/{fork.sizes[name]}"
        for fork in forks.values()
    )
