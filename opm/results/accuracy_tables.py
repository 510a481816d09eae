"""The tables of accuracies and effects, with the published figures in columns of their own."""

import pandas as pd

from common.results import ABSENT, Table, interval, number, p_value, published
from opm.results.findings import OpmFindings
from opm.results.scores import withheld_by_seed
from opm.task.terms import TEST_SPLITS

PUBLISHED = published("opm")


def accuracy_tables(findings: OpmFindings) -> list[Table]:
    return [table(findings) for table in (_primary, _effects, _relations, _splits, _seeds)]


def _primary(findings: OpmFindings) -> Table:
    rows = []
    for name in findings.conditions:
        effect = findings.effects.get(name)
        rows.append(
            [
                name,
                _our_accuracy(findings, "interpolation", name),
                _our_accuracy(findings, "recombination", name),
                f"{effect.mean:+.4f}" if effect else ABSENT,
                interval(effect.low, effect.high) if effect else ABSENT,
                _published_accuracy(findings, "recombination", name),
            ]
        )
    level, examples = f"{findings.plan.level:.0%}", findings.recipe.data.examples.recombination
    return Table(
        "primary",
        "Accuracy on observed and withheld pairs",
        ["Condition", "Observed", "Withheld", "Effect", f"{level} interval", "Published withheld"],
        rows,
        f"Means over {_seed_count(findings)} (the unit of analysis), each on {2 * examples:,} "
        f"examples of each withheld pair. Effect: {findings.plan.treatment} less that condition, "
        f"on withheld pairs. Interval: percentiles of {findings.plan.draws:,} paired draws of "
        "seeds, then of worlds.",
    )


def _effects(findings: OpmFindings) -> Table:
    same_treatment = (
        findings.plan.treatment == PUBLISHED["delta"]["treatment"] and findings.is_published_task
    )
    rows = []
    effects = {name: (name, effect) for name, effect in findings.effects.items()}
    if findings.helped and (helped := findings.plan.help):
        effects["helped"] = f"{helped.rival}, from {helped.treatment}", findings.helped
    for name, (label, effect) in effects.items():
        theirs = PUBLISHED["delta"]["against"].get(name, {}) if same_treatment else {}
        t = effect.t
        rows.append(
            [
                label,
                f"{effect.mean:+.4f}",
                interval(effect.low, effect.high),
                interval(t.low, t.high) if t else ABSENT,
                p_value(t.p) if t else ABSENT,
                p_value(findings.metrics[f"delta/{name}/p_holm"]) if t else ABSENT,
                f"{theirs['mean']:+.4f}" if theirs else ABSENT,
                interval(*theirs["interval"]) if "interval" in theirs else ABSENT,
            ]
        )
    columns = ["Against", "Effect", "Bootstrap", "Paired t", "p", "p (Holm)"]
    return Table(
        "effects",
        f"The effect of {findings.plan.treatment} on withheld pairs",
        [*columns, "Published effect", "Published interval"],
        rows,
        f"{findings.plan.level:.0%} intervals over {_seed_count(findings)} (the unit of "
        "analysis). The verdict uses the bootstrap, as published. Over few seeds that is too "
        "narrow, so the paired t interval and its two-sided p stand beside it; they need two "
        "seeds that differ.",
    )


def _relations(findings: OpmFindings) -> Table:
    splits = ("interpolation", "recombination")
    rows = [
        [name, *(number(findings.metrics.get(f"relations_rejected/{s}/{name}")) for s in splits)]
        for name in findings.conditions
        if findings.recipe.data.relation_corruptions
    ]
    return Table(
        "relations",
        "False examples that only the notation gives away",
        ["Condition", "Rejected in observed pairs", "Rejected in withheld pairs"],
        rows,
        f"Means over {_seed_count(findings)} (the unit of analysis), without intervals. These "
        "examples have the entity ids of a true one. Read the rates beside the accuracy: to "
        "reject everything scores 1.",
    )


def _splits(findings: OpmFindings) -> Table:
    rows = [
        [
            split,
            name,
            _our_accuracy(findings, split, name),
            _our_accuracy(findings, f"{split}_observed", name),
            _our_accuracy(findings, f"{split}_withheld", name),
            _published_accuracy(findings, split, name),
        ]
        for split in TEST_SPLITS
        for name in findings.conditions
    ]
    return Table(
        "splits",
        "Accuracy on each test split",
        ["Split", "Condition", "All pairs", "Observed", "Withheld", "Published (all pairs)"],
        rows,
        f"Means over pairs and {_seed_count(findings)} (the unit of analysis), without intervals. "
        "The renderer split uses an unseen form with misleading words; the structural split uses "
        "larger worlds.",
        text_columns=2,
    )


def _seeds(findings: OpmFindings) -> Table:
    by_seed = withheld_by_seed(findings.accuracies)
    spread = by_seed.agg(["min", "median", "max"])
    theirs = "; ".join(
        f"{name} {', '.join(map(str, values))}"
        for name, values in PUBLISHED["recombination_by_seed"].items()
    )
    return Table(
        "seeds",
        "Accuracy on withheld pairs, by seed",
        ["Seed", *by_seed.columns],
        [[str(seed), *map(number, row)] for seed, row in pd.concat([by_seed, spread]).iterrows()],
        f"One run in each entry, for {_seed_count(findings)}; no intervals."
        + f" Published, by seed: {theirs}." * findings.is_published_task,
    )


def _seed_count(findings: OpmFindings) -> str:
    seeds = findings.metrics["seeds"]
    return f"{seeds} seed{'s' * (seeds != 1)}"


def _our_accuracy(findings: OpmFindings, split: str, condition: str) -> str:
    return number(findings.metrics.get(f"accuracy/{split}/{condition}"))


def _published_accuracy(findings: OpmFindings, split: str, condition: str) -> str:
    theirs = PUBLISHED["accuracy"].get(condition, {}) if findings.is_published_task else {}
    return number(theirs.get(split))
