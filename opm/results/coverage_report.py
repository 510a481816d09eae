"""The table and the figure of `opm/coverage`."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure as Canvas

from common.results import Document, Figure, Table, colour, number
from opm.results.figures import COLOUR_ORDER
from opm.results.findings import COVERAGE_POINT, COVERAGE_SCORES, CoverageFindings
from opm.task.terms import CELLS

AXES = {
    "examples": "training examples for each pair and label",
    "withheld_pairs": f"withheld pairs, of {len(CELLS)}",
}


def report(findings: CoverageFindings) -> Document:
    rows = [
        [
            condition,
            str(withheld),
            f"{examples:,}",
            str(len(group)),
            *(number(group[score].mean()) for score in COVERAGE_SCORES),
            *map(number, group["always_withheld"].agg(["min", "max"])),
        ]
        for (withheld, examples, condition), group in findings.runs.groupby(COVERAGE_POINT)
    ]
    table = Table(
        "coverage",
        "Accuracy by coverage",
        [
            "Condition",
            "Withheld pairs",
            "Examples",
            "Seeds",
            "Observed",
            "Withheld",
            "Always withheld",
            "Lowest",
            "Highest",
        ],
        rows,
        "Means over seeds (the unit of analysis). Pairs differ in difficulty, so the last three "
        "columns keep to those that every run withholds: the mean, and the range over seeds, which "
        "is no interval. Examples are for each pair and label; all runs take the same steps.",
    )
    note = "Solid: the pairs that every run withholds, with a dot for each seed. Dashed: observed."
    figure = Figure("coverage", "Accuracy by coverage", note, (8, 3), partial(_draw, findings.runs))
    return Document("How much coverage does recombination need?", [table], [figure])


def _draw(runs: pd.DataFrame, canvas: Canvas) -> None:
    fixed = {
        "examples": ("withheld_pairs", runs["withheld_pairs"].min()),
        "withheld_pairs": ("examples", runs["examples"].max()),
    }
    panels = canvas.subplots(1, 2, sharey=True)
    for axes, (axis, (other, value)) in zip(panels, fixed.items(), strict=True):
        shown = runs[runs[other] == value]
        for name, group in shown.groupby("condition", sort=False):
            means = group.groupby(axis)[COVERAGE_SCORES].mean()
            color = colour(str(name), COLOUR_ORDER)
            axes.plot(means["always_withheld"], color=color, label=name)
            axes.plot(means["interpolation"], color=color, linestyle="--", linewidth=0.8)
            axes.scatter(group[axis], group["always_withheld"], 10, color, alpha=0.6, linewidth=0)
        axes.set(xlabel=AXES[axis], xscale="log" if axis == "examples" else "linear")
        axes.set_title(f"{value:,} {AXES[other]}")
        axes.set_xticks(shown[axis].unique(), [f"{tick:,}" for tick in shown[axis].unique()])
        axes.minorticks_off()
    panels[0].set_ylabel("accuracy")
    canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
