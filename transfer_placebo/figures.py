"""The figures of a placebo experiment."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure as Canvas

from common.results import Figure, colour
from transfer_placebo.analyse import PlaceboFindings
from transfer_placebo.recipe import Arm

ARMS = [*Arm]
CHANCE = 0.25  # of guessing among the four target values


def figures(findings: PlaceboFindings) -> list[Figure]:
    plots = []
    if shown := [name for name, comparison in findings.contrasts.items() if len(comparison.pairs)]:
        note = "A line for each eligible world; the thick one joins the means. Dashed: chance."
        size = (0.6 + 3.2 * len(shown), 3.4)
        plots.append(
            Figure("worlds", "Paired worlds", note, size, partial(_paired, findings, shown))
        )
    note = "Means over each arm's fits. The gate needs every example at the last update."
    plots.append(
        Figure("mastery", "Mastery of the curriculum", note, (6, 3), partial(_mastery, findings))
    )
    return plots


def _paired(findings: PlaceboFindings, names: list[str], canvas: Canvas) -> None:
    panels = canvas.subplots(1, len(names), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, names, strict=True):
        contrast = findings.plan.contrasts[name]
        pairs = findings.contrasts[name].pairs[["control", "treatment"]].to_numpy()
        jittered = np.arange(2) + np.linspace(-0.08, 0.08, len(pairs))[:, None]
        opacity = min(0.6, max(0.12, 10 / len(pairs)))
        axes.plot(jittered.T, pairs.T, color="grey", linewidth=0.7, alpha=opacity, zorder=1)
        for side, arm in enumerate((contrast.control, contrast.treatment)):
            axes.scatter(
                jittered[:, side], pairs[:, side], 12, colour(arm, ARMS), linewidth=0, alpha=0.7
            )
        axes.plot(pairs.mean(axis=0), color="black", linewidth=2)
        axes.axhline(CHANCE, color="grey", linestyle="--", linewidth=0.8)
        axes.set_xticks([0, 1], [contrast.control, contrast.treatment])
        axes.set(title=f"{name} ({len(pairs)} worlds)", xlim=(-0.4, 1.4))
    panels[0].set_ylabel("accuracy on nested target expressions")
    panels[0].set_ylim(bottom=-0.02)


def _mastery(findings: PlaceboFindings, canvas: Canvas) -> None:
    axes = canvas.subplots()
    histories = pd.concat(
        fit.run.history().assign(condition=name)
        for by_condition in findings.arms.values()
        for name, fits in by_condition.items()
        for fit in fits.values()
    )
    for name, rows in histories.groupby("condition", sort=False):
        curve = rows.groupby("step")["train/mastery"].mean()
        axes.plot(curve, marker="o", markersize=3, color=colour(name, ARMS), label=name)
    axes.set(xlabel="update", ylabel="training examples answered")
    axes.legend()
