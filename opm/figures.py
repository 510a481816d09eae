"""The figures of an OPM experiment."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Rectangle

from common.reporting.document import Figure
from common.reporting.style import colour
from opm.analyse import ORACLE, OpmFindings
from opm.task import CELLS, Domain, Operation

KNOWN = ("opm_shared", "domain_generalist", "proc_untied", "proc_clone", ORACLE)


def figures(found: OpmFindings) -> list[Figure]:
    conditions = list(found.cells["condition"].unique())
    trained = [name for name in conditions if name != ORACLE]
    shown = trained or conditions
    result = [
        Figure(
            "cells",
            "Accuracy by domain and operation",
            "Means over seeds. Outlined cells were withheld from training. Chance is 0.5.",
            (8, 2.1 * -(-len(shown) // 2)),
            partial(_heat_maps, found, shown),
        )
    ]
    if found.effects:
        note = (
            f"A dot for each seed; the bar is the mean with its {found.plan.level:.0%} bootstrap "
            f"interval. The dashed line is H1's margin of {found.plan.margin}."
        )
        size = (7, 0.9 + 0.55 * len(found.effects))
        result.append(Figure("effects", "Effects by seed", note, size, partial(_effects, found)))
    if trained:
        note = (
            "A line for each run. Dots mark the selected checkpoints. Only observed cells are used."
        )
        result.append(
            Figure("curves", "Learning curves", note, (8, 3), partial(_curves, found, trained))
        )
    return result


def _heat_maps(found: OpmFindings, conditions: list[str], canvas: Canvas) -> None:
    ordinary = found.cells[found.cells["split"].isin(["interpolation", "recombination"])]
    means = ordinary.pivot_table("accuracy", "condition", "cell")
    panels = canvas.subplots(-(-len(conditions) // 2), 2, squeeze=False, sharey=True)
    for axes, name in zip(panels.flat, conditions, strict=False):
        values = means.loc[name, [*CELLS]].to_numpy().reshape(len(Domain), len(Operation))
        image = axes.imshow(values, vmin=0.5, vmax=1, cmap="Greys", aspect="auto", alpha=0.75)
        for cell, (row, column) in CELLS.items():
            value = values[row, column]
            ink = "white" if value > 0.85 else "black"
            axes.text(column, row, f"{value:.3f}", ha="center", va="center", color=ink)
            if cell in found.recipe.data.withheld:
                corner, edge = (column - 0.47, row - 0.45), colour(name, KNOWN)
                axes.add_patch(Rectangle(corner, 0.94, 0.9, fill=False, color=edge, linewidth=3))
        axes.set_title(name, color=colour(name, KNOWN), fontweight="bold")
        axes.set_xticks(range(len(Operation)), [*Operation.__members__])
        axes.set_yticks(range(len(Domain)), [*Domain.__members__])
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    for axes in panels.flat[len(conditions) :]:
        axes.set_visible(False)
    canvas.colorbar(image, ax=panels, label="accuracy", extend="min", shrink=0.8)


def _effects(found: OpmFindings, canvas: Canvas) -> None:
    axes = canvas.subplots()
    for row, (name, effect) in enumerate(found.effects.items()):
        ink = colour(name, KNOWN)
        spread = row + np.linspace(0.1, 0.35, len(effect.by_seed))
        axes.scatter(effect.by_seed, spread, color=ink, s=14, alpha=0.7, linewidth=0)
        axes.plot([effect.low, effect.high], [row - 0.1] * 2, color=ink, linewidth=2)
        axes.plot(effect.mean, row - 0.1, marker="|", color=ink, markersize=10, markeredgewidth=2)
    axes.axvline(found.plan.margin, color="grey", linestyle="--", linewidth=1)
    axes.set_yticks(range(len(found.effects)), [*found.effects])
    axes.set_ylim(len(found.effects) - 0.4, -0.5)
    axes.set_xlabel(f"accuracy on withheld cells: {found.plan.treatment} less this condition")


def _curves(found: OpmFindings, conditions: list[str], canvas: Canvas) -> None:
    score, loss = canvas.subplots(1, 2)
    for name in conditions:
        style = {"color": colour(name, KNOWN), "linewidth": 0.9, "alpha": 0.7}
        own = found.curves[found.curves["condition"] == name]
        for _, run in own.groupby("seed"):
            chosen = run[run["step"] == run["selected"]]
            score.plot(run["step"], run["validation/score"], **style)
            score.plot(chosen["step"], chosen["validation/score"], "o", markersize=3, **style)
            (line,) = loss.plot(run["step"], run["train/loss"], **style)
        line.set_label(name)
    score.set(xlabel="step", ylabel="validation accuracy")
    loss.set(xlabel="step", ylabel="training loss", yscale="log")
    loss.yaxis.set_major_formatter("{x:g}")
    loss.yaxis.set_minor_formatter("")
    loss.legend()
