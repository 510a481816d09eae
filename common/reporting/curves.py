"""A figure of one score over training, such as the test accuracy of a grid's snapshots."""

from typing import TYPE_CHECKING

import pandas as pd

from common.reporting.document import Figure
from common.reporting.style import colour

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas


def curve_figure(name: str, title: str, scores: pd.DataFrame, column: str) -> Figure:
    """`scores` has a row for each run and step, with `condition`, `seed`, `step` and `column`."""
    conditions = [*scores["condition"].unique()]
    # It refuses two rows for one run and step, as from pooling the values of a further axis.
    curves = scores.pivot(index="step", columns=["condition", "seed"], values=column).sort_index()

    def draw(canvas: "Canvas") -> None:
        axes = canvas.subplots()
        for condition in conditions:
            seeds, shade = curves[condition].dropna(how="all"), colour(condition, conditions)
            for _, curve in seeds.items():
                axes.plot(curve.dropna(), color=shade, alpha=0.25, linewidth=0.8)
            axes.plot(seeds.dropna().mean(axis=1), color=shade, marker=".", label=condition)
        axes.set(xlabel="step", ylabel=column)
        axes.legend()

    note = "A thin line for each seed, and a thick one for their mean."
    return Figure(name, title, note, (5.5, 3.2), draw)
