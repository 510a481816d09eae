"""The table and the figure of `opm/coverage`."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure as Canvas

from common.results import Document, Figure, Table, colour, number
from opm.coverage import POINT, SCORES, CoverageFindings
from opm.figures import KNOWN

AXES = {"examples": "training examples for each cell and label", "cells": "withheld cells, of 12"}


def report(found: CoverageFindings) -> Document:
    rows = [
        [
            condition,
            str(cells),
            f"{examples:,}",
            str(len(own)),
            *(number(own[split].mean()) for split in SCORES),
            *map(number, own["always_withheld"].agg(["min", "max"])),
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
            "Always withheld",
            "Lowest",
            "Highest",
        ],
        rows,
        "Means over seeds (the unit of analysis). Cells differ in difficulty, so the last three "
        "columns keep to those that every run withholds: the mean, and the range over seeds, which "
        "is no interval. Examples are for each cell and label; all runs take the same steps.",
    )
    note = "Solid: the cells that every run withholds, with a dot for each seed. Dashed: observed."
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
            means, ink = own.groupby(axis)[[*SCORES]].mean(), colour(str(name), KNOWN)
            axes.plot(means["always_withheld"], color=ink, label=name)
            axes.plot(means["interpolation"], color=ink, linestyle="--", linewidth=0.8)
            axes.scatter(own[axis], own["always_withheld"], 10, ink, alpha=0.6, linewidth=0)
        axes.set(xlabel=AXES[axis], xscale="log" if axis == "examples" else "linear")
        axes.set_title(f"{value:,} {AXES[other]}")
        axes.set_xticks(shown[axis].unique(), [f"{tick:,}" for tick in shown[axis].unique()])
        axes.minorticks_off()
    panels[0].set_ylabel("accuracy")
    canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
