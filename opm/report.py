"""The tables of an OPM experiment, with the published figures in columns of their own."""

import pandas as pd

from common.results import (
    ABSENT,
    Document,
    Table,
    interval,
    number,
    p_value,
    planning_remark,
    published,
)
from opm.analyse import OpmFindings
from opm.cost_tables import calibration_table, cost_table
from opm.figures import figures
from opm.mechanism_tables import mechanism_tables
from opm.scores import withheld_by_seed
from opm.task import TEST_SPLITS
from opm.tuning_table import tuning_table

PUBLISHED = published("opm")


def report(found: OpmFindings) -> Document:
    model, trainer = found.recipe.model, found.recipe.trainer
    tables = [_primary(found), _effects(found), _relations(found), _splits(found), _seeds(found)]
    if found.mechanism:
        tables += mechanism_tables(found.mechanism, found.plan)
    if found.plan.tuned:
        tables.append(tuning_table(found.tunings, found.plan))
    tables += [cost_table(found), calibration_table(found), _probes(found)]
    needed = found.metrics.get("seeds_to_detect")
    return Document(
        "Do shared operation modules recombine?",
        [table for table in tables if table.rows],
        figures(found),
        [
            f"Withheld from training: {', '.join(found.recipe.data.withheld)}. These runs have "
            f"width {model.width}, depth {model.layers} and {trainer.max_steps:,} steps.",
            f"Published figures are from {PUBLISHED['source']}: {PUBLISHED['size']}, on its own "
            "data. They were not measured here."
            if _same_task(found)
            else "Some false examples change only a relation word. No figure is published.",
            "A world stores only two SAME facts, so a CHAIN over SAME has no false middle here: "
            "its false examples all change the endpoint.",
            *planning_remark(needed, "seeds", found.plan.margin, found.plan.level),
        ],
    )


def _primary(found: OpmFindings) -> Table:
    rows = []
    for name in _conditions(found):
        effect = found.effects.get(name)
        rows.append(
            [
                name,
                _ours(found, "interpolation", name),
                _ours(found, "recombination", name),
                f"{effect.mean:+.4f}" if effect else ABSENT,
                interval(effect.low, effect.high) if effect else ABSENT,
                _theirs(found, "recombination", name),
            ]
        )
    level, examples = f"{found.plan.level:.0%}", found.recipe.data.examples.recombination
    return Table(
        "primary",
        "Accuracy on observed and withheld cells",
        ["Condition", "Observed", "Withheld", "Effect", f"{level} interval", "Published withheld"],
        rows,
        f"Means over {_n(found)} (the unit of analysis), each on {2 * examples:,} examples of each "
        f"withheld cell. Effect: {found.plan.treatment} less that condition, on withheld cells. "
        f"Interval: percentiles of {found.plan.draws:,} paired draws of seeds, then of worlds.",
    )


def _effects(found: OpmFindings) -> Table:
    same_treatment = found.plan.treatment == PUBLISHED["delta"]["treatment"] and _same_task(found)
    rows = []
    effects = {name: (name, effect) for name, effect in found.effects.items()}
    if found.helped and (own := found.plan.help):
        effects["helped"] = f"{own.rival}, from {own.treatment}", found.helped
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
                p_value(found.metrics[f"delta/{name}/p_holm"]) if t else ABSENT,
                f"{theirs['mean']:+.4f}" if theirs else ABSENT,
                interval(*theirs["interval"]) if "interval" in theirs else ABSENT,
            ]
        )
    ours = ["Against", "Effect", "Bootstrap", "Paired t", "p", "p (Holm)"]
    return Table(
        "effects",
        f"The effect of {found.plan.treatment} on withheld cells",
        [*ours, "Published effect", "Published interval"],
        rows,
        f"{found.plan.level:.0%} intervals over {_n(found)} (the unit of analysis). The verdict "
        "uses the bootstrap, as published. Over few seeds that is too narrow, so the paired t "
        "interval and its two-sided p stand beside it; they need two seeds that differ.",
    )


def _relations(found: OpmFindings) -> Table:
    splits = ("interpolation", "recombination")
    rows = [
        [name, *(number(found.metrics.get(f"relations_rejected/{s}/{name}")) for s in splits)]
        for name in _conditions(found)
        if not _same_task(found)
    ]
    return Table(
        "relations",
        "False examples that only the notation gives away",
        ["Condition", "Rejected in observed cells", "Rejected in withheld cells"],
        rows,
        f"Means over {_n(found)} (the unit of analysis), without intervals. Their entity ids are "
        "those of a true example. Read them beside the accuracy: to reject everything scores 1.",
    )


def _splits(found: OpmFindings) -> Table:
    rows = [
        [
            split,
            name,
            _ours(found, split, name),
            _ours(found, f"{split}_observed", name),
            _ours(found, f"{split}_withheld", name),
            _theirs(found, split, name),
        ]
        for split in TEST_SPLITS
        for name in _conditions(found)
    ]
    return Table(
        "splits",
        "Accuracy on each test split",
        [
            "Split",
            "Condition",
            "All its cells",
            "Observed",
            "Withheld",
            "Published (all its cells)",
        ],
        rows,
        f"Means over cells and {_n(found)} (the unit of analysis), without intervals. The renderer "
        "split uses an unseen form with misleading words; the structural split uses larger worlds.",
        text_columns=2,
    )


def _seeds(found: OpmFindings) -> Table:
    by_seed = withheld_by_seed(found.cells)
    spread = by_seed.agg(["min", "median", "max"])
    theirs = "; ".join(
        f"{name} {', '.join(map(str, values))}"
        for name, values in PUBLISHED["recombination_by_seed"].items()
    )
    return Table(
        "seeds",
        "Accuracy on withheld cells, by seed",
        ["Seed", *by_seed.columns],
        [[str(seed), *map(number, row)] for seed, row in pd.concat([by_seed, spread]).iterrows()],
        f"One run in each entry, for {_n(found)}; no intervals."
        + f" Published, by seed: {theirs}." * _same_task(found),
    )


def _probes(found: OpmFindings) -> Table:
    return Table(
        "probes",
        "Leakage probes, run before training",
        ["Probe on", "Examples", "Accuracy"],
        [
            [name, f"{probe['examples']:,}", f"{found.metrics[f'probe/{name}']:.4f}"]
            for name, probe in found.probes.items()
        ],
        "Logistic probes, fitted on the training split and scored on validation rows (the unit); "
        f"no intervals. Above {found.recipe.data.probe_limit} nothing is trained. Both labels get "
        "the same ids and positions by construction, so a sound generator scores exactly 0.5.",
    )


def _conditions(found: OpmFindings) -> list[str]:
    return list(found.cells["condition"].unique())


def _n(found: OpmFindings) -> str:
    seeds = found.metrics["seeds"]
    return f"{seeds} seed{'s' * (seeds != 1)}"


def _ours(found: OpmFindings, split: str, condition: str) -> str:
    return number(found.metrics.get(f"accuracy/{split}/{condition}"))


def _same_task(found: OpmFindings) -> bool:
    return not found.recipe.data.relation_corruptions


def _theirs(found: OpmFindings, split: str, condition: str) -> str:
    theirs = PUBLISHED["accuracy"].get(condition, {}) if _same_task(found) else {}
    return number(theirs.get(split))
