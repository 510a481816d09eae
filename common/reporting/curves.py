"""A figure of one score over training, such as the test accuracy of a grid's snapshots."""

import pandas as pd
lazy from matplotlib.figure import Figure as Canvas

from common.errors import WithheldError
from common.reporting.document import Figure
from common.reporting.style import colour


def curve_figure(name: str, title: str, scores: pd.DataFrame, column: str) -> Figure:
    """`scores` has a row for each run and step, with the run's axes, `step` and `column`."""
    keys = ["condition"]
    if scores.duplicated([*keys, "seed", "step"]).any():
        # An axis, unlike another score, has each of its values at several steps.
        others = scores.columns.drop([*keys, "seed", "step", column])
        steps = scores["step"].nunique()
        counts = {key: scores["step"].groupby(scores[key].astype(str)).nunique() for key in others}
        keys += [key for key in others if counts[key].min() > 1 or steps == 1]
    labels = scores["condition"].astype(str)
    for key in keys[1:]:
        labels += f" {key}=" + scores[key].astype(str)
    scores, names = scores.assign(condition=labels), [*labels.unique()]
    if scores.duplicated(["condition", "seed", "step"]).any():
        raise WithheldError(
            f"The figure '{name}' has several rows for one condition, seed and step. Give its "
            "scores a column for each further axis of the grid, as `run.axes` has."
        )
    curves = scores.pivot(index="step", columns=["condition", "seed"], values=column).sort_index()

    def draw(canvas: Canvas) -> None:
        axes = canvas.subplots()
        for label in names:
            seeds, shade = curves[label].dropna(how="all"), colour(label, names)
            for _, curve in seeds.items():
                axes.plot(curve.dropna(), color=shade, alpha=0.25, linewidth=0.8)
            axes.plot(seeds.dropna().mean(axis=1), color=shade, marker=".", label=label)
        axes.set(xlabel="step", ylabel=column)
        axes.legend()

    note = "A thin line for each seed, and a thick one for their mean."
    return Figure(name, title, note, (5.5, 3.2), draw)
