"""The tables of an owner-field experiment."""

import statistics
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from common.results import ABSENT, Document, Outcome, Table, interval, number, published
from owner_field.analyse import OwnerFindings
from owner_field.figures import figures
from owner_field.recipe import Foundation
from owner_field.verdicts import Forks

PUBLISHED = published("owner_field")
SCORES = ("acquisition", "hidden", "retention")
IS_CAUSE = {Outcome.SUPPORTED: "yes", Outcome.NOT_SUPPORTED: "no"}


def report(found: OwnerFindings) -> Document:
    tables = [_suspects(found), _scores(found), _hard(found), _patching(found), _integrity(found)]
    squares = [name for name in found.variants if f"{name}/extrapolation" in found.metrics]
    outside = [name for name in squares if found.metrics[f"{name}/extrapolation"]]
    return Document(
        "Memorising a rule without learning it",
        [table for table in tables if table and table.rows],
        figures(found),
        [
            *(_described(fork.recipe.foundation) for fork in found.foundations.values()),
            *[f"Every tested number lies outside the taught range in: {', '.join(outside)}."]
            * bool(outside),
            "The leakage checks passed before training, and each Foundation's hash was checked "
            "before and after each fork.",
            f"Published figures are from {PUBLISHED['source']}. They were not measured here, and "
            "what explains our Foundations is only a candidate for that one.",
        ],
    )


def _described(foundation: Foundation) -> str:
    model, data = foundation.model, foundation.data
    extras = ["a copy head"] * model.copy_head + ["frozen byte embeddings"] * model.frozen_tokens
    if model.window:
        extras.append(f"a window of {model.window.bytes} bytes in place of positions")
    parts = ", ".join([f"{model.layers} layers of width {model.width}", *extras])
    return (
        f"The Foundation {foundation.name} has {parts}. "
        f"It made {foundation.trainer.max_steps:,} steps at a peak rate of "
        f"{foundation.trainer.lr:g} on four families: copy a {data.copy_family} drawn from "
        f"{data.copy_alphabet}; give a word's last letter; say whether a letter is in a word; add "
        "two digits."
    )


def _share(values: Sequence[float], size: int) -> str:
    counts = sorted(round(value * size) for value in values)
    spread = f" ({counts[0]}–{counts[-1]})" * (counts[0] != counts[-1])
    return f"{round(statistics.fmean(counts), 1):g}/{size}{spread}"


def _shares(forks: Forks, name: str) -> str:
    return _share(
        [fork.final[name] for fork in forks.values()], next(iter(forks.values())).sizes[name]
    )


def _seeds(found: OwnerFindings) -> str:
    counts = sorted({len(forks) for forks in found.variants.values()})
    return f"{' or '.join(map(str, counts))} seed{'s' * (counts != [1])} (the unit of analysis)"


def _scores(found: OwnerFindings) -> Table:
    rows = [
        [name, "baseline", *(_share([fork.curve[key][0]], fork.sizes[key]) for key in SCORES)]
        for name, fork in found.foundations.items()
    ]
    for name, forks in found.variants.items():
        results = Counter(fork.result for fork in forks.values())
        classes = ", ".join(
            f"{n} {result}" if len(results) > 1 else result for result, n in results.items()
        )
        rows.append([name, classes, *(_shares(forks, key) for key in SCORES)])
    columns = ["Variant", "Class", *map(str.capitalize, SCORES)]
    if found.plan.reproduction:
        columns.append("Published")
        rows = [[*row, ", ".join(PUBLISHED["scores"].get(row[0], [ABSENT]))] for row in rows]
    return Table(
        "scores",
        "Exact answers at the last step",
        columns,
        rows,
        f"Means over {_seeds(found)}, with the range where seeds differ; no intervals. A variant "
        f"without a prefix is of the Foundation {found.plan.foundation}. A baseline is before any "
        "fork, on the examples of the largest coverage.",
        text_columns=2,
    )


def _suspects(found: OwnerFindings) -> Table | None:
    if not (diagnosis := found.plan.diagnosis):
        return None
    rows = []
    for name, suspect in diagnosis.suspects.items():
        outcome = found.verdicts[name].outcome
        lead = [name, IS_CAUSE.get(outcome, outcome.replace("_", " "))]
        for pair in suspect.interventions.items():
            if each := found.effects.get(pair):
                gain = f"{each.mean:+.3f}" + ("" if each.informative else " (unusable)")
                rows.append(
                    [
                        *lead,
                        " less ".join(pair),
                        gain,
                        interval(each.low, each.high),
                        f"{each.retention:+.3f}",
                    ]
                )
                lead = ["", ""]
    return Table(
        "suspects",
        "Which suspects cause the failure on hidden owners",
        [
            "Suspect",
            "Cause",
            "Intervention",
            "Hidden",
            f"{found.plan.level:.0%} interval",
            "Retention",
        ],
        rows,
        f"Differences paired over {_seeds(found)}, with t intervals, unadjusted; a single point "
        "where all seeds agree. A cause has an intervention whose interval lies above "
        f"{diagnosis.effect}. Unusable: a fork did not acquire its examples, or there are too few "
        "seeds.",
        text_columns=3,
    )


def _hard(found: OwnerFindings) -> Table:
    finals = {
        name: pd.DataFrame([fork.final for fork in forks.values()])
        .filter(like="hidden_hard")
        .mean()
        for name, forks in found.variants.items()
    }
    baselines = {
        name: fork.curve.loc[0].filter(like="hidden_hard")
        for name, fork in found.foundations.items()
    }
    table = pd.DataFrame(baselines | finals).T.dropna()
    size = max(fork.sizes.get("hidden_hard", 0) for fork in found.foundations.values())
    return Table(
        "hard",
        "The hard set, by kind of difficulty",
        ["Variant", *(key.partition("/")[2].replace("_", " ") or "all" for key in table)],
        [[name, *map(number, row)] for name, row in table.iterrows() if len(row)],
        f"Means over {_seeds(found)}, each on {size:,} examples; no intervals. Longer: owners of 3 "
        "to 8 symbols. Reordered: the fields in another order. New bytes: owners that no training "
        "copied.",
    )


def _patching(found: OwnerFindings) -> Table:
    table = pd.DataFrame(
        {
            name: pd.DataFrame([fork.inspected for fork in forks.values()])
            .filter(like="patch_")
            .mean()
            for name, forks in found.variants.items()
        }
    ).T.sort_index(axis=1, key=lambda keys: keys.map(lambda key: ("owner" not in key, key)))
    return Table(
        "patching",
        "Activation patching: where the owner is carried",
        ["Variant", *(key.removeprefix("patch_").replace("_", " ") for key in table)],
        [[name, *map(number, row)] for name, row in table.dropna(how="all").iterrows() if len(row)],
        "How often the fork writes a taught owner when one state comes from the same record with "
        "that owner: the state at the owner's byte in the prompt, or at the position that decides "
        f"the answer, after that many layers. Means over {_seeds(found)}; no intervals.",
    )


def _integrity(found: OwnerFindings) -> Table:
    rows = []
    for name, forks in found.variants.items():
        records = [fork.run.evidence["parameters"] for fork in forks.values()]
        total = sum(map(len, records[0].values()))
        rows.append([name, _share([len(record["changed"]) / total for record in records], total)])
    note = (
        f"Means over {_seeds(found)}; no intervals. Each manifest names the tensors. A fork in "
        "which one appeared or vanished fails instead of being stored."
    )
    return Table("integrity", "Parameter integrity", ["Variant", "Tensors changed"], rows, note)
