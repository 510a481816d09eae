"""The tables of an owner-field experiment."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

import pandas as pd

from common.results import ABSENT, Document, Outcome, Table, interval, number, published
from owner_field.analyse import OwnerFindings
from owner_field.figures import figures
from owner_field.recipe import Foundation
from owner_field.shortcuts import DESCRIPTIONS
from owner_field.verdicts import Forks

PUBLISHED = published("owner_field")
SCORES = ("acquisition", "hidden", "retention")
IS_CAUSE = {Outcome.SUPPORTED: "yes", Outcome.NOT_SUPPORTED: "no"}


def report(findings: OwnerFindings) -> Document:
    tables = [
        _suspects(findings),
        _scores(findings),
        _hard(findings),
        _shortcuts(findings),
        _patching(findings),
        _integrity(findings),
    ]
    return Document(
        "Does a fine-tuned model learn a rule, or memorise it?",
        [table for table in tables if table and table.rows],
        figures(findings),
        [
            *(_describe(fork.recipe.foundation) for fork in findings.foundations.values()),
            *_cautions(findings),
            "The leakage checks passed before training, and each Foundation's hash was checked "
            "before and after each fork.",
            f"Published figures are from {PUBLISHED['source']}. They were not measured here, and "
            "what explains our Foundations is only a candidate for that one.",
        ],
    )


def _cautions(findings: OwnerFindings) -> Iterator[str]:
    """What a reader needs to know in order not to read too much into the tables."""
    metrics = findings.metrics
    if outside := [name for name in findings.variants if metrics.get(f"{name}/extrapolation")]:
        yield f"Every tested number lies outside the taught range in: {', '.join(outside)}."
    for fork in findings.foundations.values():
        if fork.curve["hidden"][0] > findings.plan.memorised:
            before = _out_of([fork.curve["hidden"][0]], fork.sizes["hidden"])
            yield (
                f"The Foundation {fork.recipe.foundation.name} answers {before} hidden examples "
                "before any fork, so its forks' scores do not show that they learnt the rule."
            )
    yield (
        "Each Foundation is one training run, and seeds vary only the fork. Retention has 12 "
        "items, which also served to choose settings, and rounding alone can move it by two."
    )
    if findings.plan.diagnosis:
        yield (
            "Read the shipped diagnosis as exploratory even where it follows its plan: one "
            "learning rate was set after a first pass on the same data. Its Foundation broad "
            "differs from narrow in three ways at once (it has copied the tested bytes, the "
            "training bytes, and a larger alphabet), so a gain does not say which one matters."
        )


def _describe(foundation: Foundation) -> str:
    model, data = foundation.model, foundation.data
    extras = ["a copy head"] * model.copy_head + ["frozen byte embeddings"] * model.frozen_tokens
    if model.window:
        extras.append(f"a window of {model.window.bytes} bytes in place of positions")
    design = ", ".join([f"{model.layers} layers of width {model.width}", *extras])
    return (
        f"The Foundation {foundation.name} has {design}. "
        f"It made {foundation.trainer.max_steps:,} steps at a peak rate of "
        f"{foundation.trainer.lr:g} on four families: copy a {data.copy_family} drawn from "
        f"{data.copy_alphabet}; give a word's last letter; say whether a letter is in a word; add "
        "two digits."
    )


def _out_of(values: Sequence[float], size: int) -> str:
    """Accuracies as a mean count with its range, such as `7.3/12 (6–8)`."""
    counts = sorted(round(value * size) for value in values)
    spread = f" ({counts[0]}–{counts[-1]})" * (counts[0] != counts[-1])
    return f"{round(statistics.fmean(counts), 1):g}/{size}{spread}"


def _final_out_of(forks: Forks, name: str) -> str:
    return _out_of(
        [fork.final[name] for fork in forks.values()], next(iter(forks.values())).sizes[name]
    )


def _seeds(findings: OwnerFindings) -> str:
    counts = sorted({len(forks) for forks in findings.variants.values()})
    return f"{' or '.join(map(str, counts))} seed{'s' * (counts != [1])} (the unit of analysis)"


def _scores(findings: OwnerFindings) -> Table:
    rows = [
        [name, "baseline", *(_out_of([fork.curve[key][0]], fork.sizes[key]) for key in SCORES)]
        for name, fork in findings.foundations.items()
    ]
    for name, forks in findings.variants.items():
        counts = Counter(fork.fork_class for fork in forks.values())
        classes = ", ".join(
            f"{count} {fork_class}" if len(counts) > 1 else fork_class
            for fork_class, count in counts.items()
        )
        rows.append([name, classes, *(_final_out_of(forks, key) for key in SCORES)])
    columns = ["Variant", "Class", *map(str.capitalize, SCORES)]
    if findings.plan.reproduction:
        columns.append("Published")
        rows = [[*row, ", ".join(PUBLISHED["scores"].get(row[0], [ABSENT]))] for row in rows]
    return Table(
        "scores",
        "Exact answers at the last step",
        columns,
        rows,
        f"Means over {_seeds(findings)}, with the range where seeds differ; no intervals. A "
        f"variant without a prefix is of the Foundation {findings.plan.foundation}. A baseline is "
        "before any fork, on the examples of the largest coverage.",
        text_columns=2,
    )


def _suspects(findings: OwnerFindings) -> Table | None:
    if not (diagnosis := findings.plan.diagnosis):
        return None
    rows = []
    for name, suspect in diagnosis.suspects.items():
        outcome = findings.verdicts[name].outcome
        lead = [name, IS_CAUSE.get(outcome, outcome.replace("_", " "))]
        for pair in suspect.interventions.items():
            if effect := findings.effects.get(pair):
                gain = f"{effect.mean:+.3f}" + ("" if effect.informative else " (unusable)")
                rows.append(
                    [
                        *lead,
                        " less ".join(pair),
                        gain,
                        interval(effect.low, effect.high),
                        f"{effect.retention:+.3f}",
                    ]
                )
                lead = ["", ""]
    return Table(
        "suspects",
        "Which interventions raise the score on hidden owners",
        [
            "Suspect",
            "Cause",
            "Intervention",
            "Hidden",
            f"{findings.plan.level:.0%} interval",
            "Retention",
        ],
        rows,
        f"Differences paired over {_seeds(findings)}, with t intervals, unadjusted; a single point "
        "where all seeds agree. A cause has an intervention whose interval lies above "
        f"{diagnosis.effect}. Unusable: a fork did not acquire its examples, or there are too few "
        "seeds.",
        text_columns=3,
    )


def _hard(findings: OwnerFindings) -> Table:
    finals = {
        name: pd.DataFrame([fork.final for fork in forks.values()])
        .filter(like="hidden_hard")
        .mean()
        for name, forks in findings.variants.items()
    }
    baselines = {
        name: fork.curve.loc[0].filter(like="hidden_hard")
        for name, fork in findings.foundations.items()
    }
    table = pd.DataFrame(baselines | finals).T.dropna()
    size = max(fork.sizes.get("hidden_hard", 0) for fork in findings.foundations.values())
    return Table(
        "hard",
        "The hard set, by kind of difficulty",
        ["Variant", *(key.partition("/")[2].replace("_", " ") or "all" for key in table)],
        [[name, *map(number, row)] for name, row in table.iterrows() if len(row)],
        f"Means over {_seeds(findings)}, each on {size:,} examples; no intervals. Longer: owners "
        "of 3 to 8 symbols. Reordered: the fields in another order. New bytes: owners that no "
        "training copied.",
    )


def _shortcuts(findings: OwnerFindings) -> Table:
    scores = findings.shortcuts
    return Table(
        "shortcuts",
        "Shortcuts that never read a field's name",
        ["Shortcut", "What it does", *(key.replace("_", " ").capitalize() for key in scores)],
        [[name, DESCRIPTIONS[name], *map(number, row)] for name, row in scores.iterrows()],
        "Programs, scored on the first baseline's examples (the unit); no intervals. Where one "
        "does as well as a fork, that fork need not be finding the field by its name.",
        text_columns=2,
    )


def _patching(findings: OwnerFindings) -> Table:
    table = pd.DataFrame(
        {
            name: pd.DataFrame([fork.inspected for fork in forks.values()])
            .filter(like="patch_")
            .mean()
            for name, forks in findings.variants.items()
        }
    ).T.sort_index(axis=1, key=lambda keys: keys.map(lambda key: ("owner" not in key, key)))
    return Table(
        "patching",
        "Activation patching with the states of a taught owner",
        ["Variant", *(key.removeprefix("patch_").replace("_", " ") for key in table)],
        [[name, *map(number, row)] for name, row in table.dropna(how="all").iterrows() if len(row)],
        "How often the fork writes a taught owner when one state comes from the same record with "
        "that owner: the state at the owner's byte in the prompt, or at the position that decides "
        f"the answer, after that many layers. Patching the owner after 0 layers is the same as "
        f"changing that byte of the prompt. Means over {_seeds(findings)}; no intervals.",
    )


def _integrity(findings: OwnerFindings) -> Table:
    rows = []
    for name, forks in findings.variants.items():
        records = [fork.run.evidence["parameters"] for fork in forks.values()]
        total = sum(map(len, records[0].values()))
        rows.append([name, _out_of([len(record["changed"]) / total for record in records], total)])
    note = (
        f"Means over {_seeds(findings)}; no intervals. Each manifest names the tensors. A fork in "
        "which one appeared or vanished fails instead of being stored."
    )
    return Table("integrity", "Parameter integrity", ["Variant", "Tensors changed"], rows, note)
