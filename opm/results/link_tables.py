"""The tables that say what an accuracy is worth: shortcuts, broken links, and the oracle's part."""

import pandas as pd

from common.results import Table, number
from opm.results.findings import OpmFindings
from opm.results.shortcuts import DESCRIPTIONS
from opm.task.terms import AIDS, LINK_KINDS

KINDS = [kind.value for kind in LINK_KINDS]


def link_tables(findings: OpmFindings) -> list[Table]:
    return [_shortcuts(findings), _aids(findings), _links(findings)]


def _shortcuts(findings: OpmFindings) -> Table:
    by_pair, treatment = findings.shortcuts, findings.plan.treatment
    ours = findings.accuracies.query("split == 'recombination' and condition == @treatment")
    rows = [(name, DESCRIPTIONS[name], by_pair[name]) for name in by_pair]
    if len(ours):
        rows.insert(0, (treatment, "the model", ours.groupby("pair")["accuracy"].mean()))
    return Table(
        "shortcuts",
        "The model beside shortcuts, on withheld pairs",
        ["Answers by", "What it does", *by_pair.index, "Mean"],
        [
            [name, what, *map(number, [*scores[by_pair.index], scores.mean()])]
            for name, what, scores in rows
        ],
        "The model's entries are means over seeds (the unit); no intervals. A shortcut is a "
        "program that is told the operation, and takes for each the version that scores best here.",
        text_columns=2,
    )


def _links(findings: OpmFindings) -> Table:
    links, rows = findings.links, []

    def row(name: str, pair: str, scores: pd.DataFrame) -> list[str]:
        totals = scores.groupby("kind")[["correct", "examples"]].sum()
        return [name, pair, *map(number, map((totals["correct"] / totals["examples"]).get, KINDS))]

    for name, scores in links.groupby("condition", sort=False):
        rows.append(row(name, "all", scores))
        if name == findings.plan.treatment:
            rows += [row("", pair, of_pair) for pair, of_pair in scores.groupby("pair", sort=False)]
    trained = "" if findings.recipe.data.strict else " Training held few such examples, or none."
    return Table(
        "links",
        "Accuracy on withheld pairs when one link of the rule is broken",
        ["Condition", "Pair", *map(str.capitalize, KINDS)],
        rows,
        "Means over seeds (the unit); no intervals. Each false example is a true one with one "
        "change to a selected fact: its first, middle or last entity, its order or its relation."
        f"{trained} Read them beside True, since to reject everything scores 1.",
        text_columns=2,
    )


def _aids(findings: OpmFindings) -> Table:
    metrics = findings.metrics
    return Table(
        "aids",
        "Accuracy as the oracle is taken away",
        ["Condition", "Pairs", *(aid.replace("_", " ").capitalize() for aid in AIDS)],
        [
            [name, pairs, *(number(metrics[f"{aid}/{split}/{name}"]) for aid in AIDS)]
            for pairs, split in (("withheld", "recombination"), ("observed", "interpolation"))
            for name in findings.conditions
            if findings.recipe.unaided
        ],
        "Means over seeds (the unit); no intervals. Each column takes away one more aid: the "
        "operation, then the ids and the domain, then which facts to read. The network then judges "
        "every candidate, and answers true if it accepts any. Other tables use the text alone.",
        text_columns=2,
    )
