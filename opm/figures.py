"""The figures of an OPM experiment."""

import itertools
from functools import partial

import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter, LogLocator

from common.results import Figure, colour
from opm.analyse import OpmFindings
from opm.scores import ORACLE, withheld_by_seed
from opm.task import CELLS, Domain, Operation

KNOWN: tuple[str, ...] = ("opm_shared", "domain_generalist", "proc_untied", "proc_clone", ORACLE)
KNOWN += ("opm_dense_exec", "dense_transformer", "vanilla_moe", "oracle_moe", "bindings_only")
KNOWN += ("shared_interchange", "generalist_interchange")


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
        note = "A dot for each seed, and a bar at the median. Chance is 0.5."
        size = (7, 0.9 + 0.4 * len(trained))
        draw = partial(_spread, found, trained)
        result.append(Figure("spread", "Accuracy on withheld cells, by seed", note, size, draw))
    if costed := [name for name in trained if f"flops/{name}" in found.metrics]:
        note = (
            f"Means over seeds. A hollow mark stayed below {found.plan.learned} on observed cells. "
            "The time is a run's share of its worker, for training and validation."
        )
        draw = partial(_costs, found, costed)
        result.append(Figure("costs", "Accuracy against cost", note, (8, 3), draw))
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
    canvas.legend(loc="outside right upper")


def _spread(found: OpmFindings, conditions: list[str], canvas: Canvas) -> None:
    axes, by_seed = canvas.subplots(), withheld_by_seed(found.cells)
    for row, name in enumerate(conditions):
        own, ink = by_seed[name].dropna(), colour(name, KNOWN)
        axes.scatter(own, row + np.linspace(-0.2, 0.2, len(own)), 14, ink, alpha=0.7, linewidth=0)
        axes.plot([own.median()] * 2, [row - 0.35, row + 0.35], color=ink)
    axes.set_yticks(range(len(conditions)), conditions)
    axes.set(xlabel="accuracy on withheld cells", ylim=(len(conditions) - 0.5, -0.5))


def _costs(found: OpmFindings, conditions: list[str], canvas: Canvas) -> None:
    panels, metrics = canvas.subplots(1, 2, sharey=True), found.metrics
    labels = {"flops": "active FLOPs for one example", "seconds": "seconds to train"}
    for axes, (cost, label) in zip(panels, labels.items(), strict=True):
        for name, marker in zip(conditions, itertools.cycle("os^Dv")):
            learned = metrics[f"accuracy/interpolation/{name}"] >= found.plan.learned
            place = metrics[f"{cost}/{name}"], metrics[f"accuracy/recombination/{name}"]
            style = {"color": colour(name, KNOWN), "fillstyle": "full" if learned else "none"}
            axes.plot(*place, marker, label=name, alpha=0.8, **style)
        axes.set(xlabel=label, xscale="log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter("")
    panels[0].set_ylabel("accuracy on withheld cells")
    canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
