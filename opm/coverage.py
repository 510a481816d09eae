"""Accuracy on withheld cells as training examples fall, and as more cells are withheld."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import pandas as pd
from matplotlib.figure import Figure as Canvas

from common.errors import UsageError
from common.reporting.document import Document, Figure, Table
from common.reporting.findings import Findings
from common.reporting.formats import number
from common.reporting.style import colour
from common.store.finished import FinishedGrid
from opm.figures import KNOWN
from opm.plan import Plan
from opm.recipe import OpmRecipe
from opm.scores import cell_accuracies, marked

SPLITS = ("interpolation", "recombination")
POINT = ["cells", "examples", "condition"]
AXES = {"examples": "training examples for each cell and label", "cells": "withheld cells, of 12"}


@dataclass(frozen=True)
class CoverageFindings(Findings):
    runs: pd.DataFrame  # a row for each run: its `POINT`, its seed and its accuracy on `SPLITS`


def analyse(grid: FinishedGrid, plan: Plan) -> CoverageFindings:
    by_data, rows = defaultdict(list), []
    for run in grid.runs:
        by_data[run.data].append(run)
    for data, runs in by_data.items():
        examples = {split: grid.labelled(data, split) for split in SPLITS}
        for run in runs:
            recipe = run.recipe
            assert isinstance(recipe, OpmRecipe)
            means = (
                cell_accuracies(marked(run, examples), recipe).groupby("split")["accuracy"].mean()
            )
            size = len(recipe.data.withheld), recipe.coverage or recipe.data.examples.train
            rows.append((*size, recipe.condition, recipe.seed, *means[[*SPLITS]]))
    table = pd.DataFrame(rows, columns=[*POINT, "seed", *SPLITS])
    if table.duplicated([*POINT, "seed"]).any():
        raise UsageError("Two cells have the same coverage and the same number of withheld cells.")
    metrics = {
        f"accuracy/{split}/{condition}/withheld={cells}/coverage={count}": float(own[split].mean())
        for (cells, count, condition), own in table.groupby(POINT)
        for split in SPLITS
    }
    return CoverageFindings(metrics, {}, table)


def report(found: CoverageFindings) -> Document:
    rows = [
        [
            condition,
            str(cells),
            f"{examples:,}",
            str(len(own)),
            *(number(own[split].mean()) for split in SPLITS),
            *map(number, own["recombination"].agg(["min", "max"])),
        ]
        for (cells, examples, condition), own in found.runs.groupby(POINT)
    ]
    table = Table(
        "coverage",
        "Accuracy by coverage",
        [
            "Condition",
            "Withheld cells",
            "Examples",
            "Seeds",
            "Observed",
            "Withheld",
            "Lowest",
            "Highest",
        ],
        rows,
        "Means over seeds (the unit of analysis). The last two columns are the range on withheld "
        "cells, not an interval. Examples are for each cell and label; all runs take the same "
        "steps.",
    )
    note = "Solid: withheld cells, with a dot for each seed. Dashed: observed cells. Chance is 0.5."
    figure = Figure("coverage", "Accuracy by coverage", note, (8, 3), partial(_draw, found.runs))
    return Document("How much coverage does recombination need?", [table], [figure])


def _draw(runs: pd.DataFrame, canvas: Canvas) -> None:
    fixed = {
        "examples": ("cells", runs["cells"].min()),
        "cells": ("examples", runs["examples"].max()),
    }
    panels = canvas.subplots(1, 2, sharey=True)
    for axes, (axis, (other, value)) in zip(panels, fixed.items(), strict=True):
        shown = runs[runs[other] == value]
        for name, own in shown.groupby("condition", sort=False):
            means, ink = own.groupby(axis)[[*SPLITS]].mean(), colour(str(name), KNOWN)
            axes.plot(means["recombination"], color=ink, label=name)
            axes.plot(means["interpolation"], color=ink, linestyle="--", linewidth=0.8)
            axes.scatter(own[axis], own["recombination"], 10, ink, alpha=0.6, linewidth=0)
        axes.set(xlabel=AXES[axis], xscale="log" if axis == "examples" else "linear")
        axes.set_title(f"{value:,} {AXES[other]}")
        axes.set_xticks(shown[axis].unique(), [f"{tick:,}" for tick in shown[axis].unique()])
        axes.minorticks_off()
    panels[0].set_ylabel("accuracy")
    canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
