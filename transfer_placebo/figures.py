"""The figures of a placebo experiment."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Canvas

from common.results import Figure, colour
from transfer_placebo.analyse import PlaceboFindings
from transfer_placebo.recipe import Arm

KNOWN = [*Arm]
CHANCE = 0.25


def figures(found: PlaceboFindings) -> list[Figure]:
    result = []
    if shown := [name for name, each in found.contrasts.items() if len(each.pairs)]:
        note = "A line for each eligible world; the thick one joins the means. Dashed: chance."
        size = (0.6 + 3.2 * len(shown), 3.4)
        result.append(Figure("worlds", "Paired worlds", note, size, partial(_paired, found, shown)))
    note = "Means over each arm's fits. The gate needs every example at the last update."
    result.append(
        Figure("mastery", "Mastery of the curriculum", note, (6, 3), partial(_mastery, found))
    )
    return result


def _paired(found: PlaceboFindings, names: list[str], canvas: Canvas) -> None:
    panels = canvas.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, names, strict=True):
        contrast = found.plan.contrasts[name]
        pairs = found.contrasts[name].pairs[["control", "treatment"]].to_numpy()
        places = np.arange(2) + np.linspace(-0.08, 0.08, len(pairs))[:, None]
        faint = min(0.6, max(0.12, 10 / len(pairs)))
        axes.plot(places.T, pairs.T, color="grey", linewidth=0.7, alpha=faint, zorder=1)
        for side, arm in enumerate((contrast.control, contrast.treatment)):
            axes.scatter(
                places[:, side], pairs[:, side], 12, colour(arm, KNOWN), linewidth=0, alpha=0.7
            )
        axes.plot(pairs.mean(axis=0), color="black", linewidth=2)
        axes.axhline(CHANCE, color="grey", linestyle="--", linewidth=0.8)
        axes.set_xticks([0, 1], [contrast.control, contrast.treatment])
        axes.set(title=f"{name} ({len(pairs)} worlds)", xlim=(-0.4, 1.4))
    panels[0].set_ylabel("accuracy on nested target expressions")
    panels[0].set_ylim(bottom=-0.02)


def _mastery(found: PlaceboFindings, canvas: Canvas) -> None:
    axes = canvas.subplots()
    histories = pd.concat(
        fit.run.history().assign(condition=name)
        for own in found.arms.values()
        for name, fits in own.items()
        for fit in fits.values()
    )
    for name, rows in histories.groupby("condition", sort=False):
        curve = rows.groupby("step")["train/mastery"].mean()
        axes.plot(curve, marker="o", markersize=3, color=colour(name, KNOWN), label=name)
    axes.set(xlabel="update", ylabel="training examples answered")
    axes.legend()
