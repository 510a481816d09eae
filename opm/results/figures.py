"""The figures of an OPM experiment."""

import itertools
from functools import partial

import numpy as np
from matplotlib.figure import Figure as Canvas
from matplotlib.patches import Rectangle
from matplotlib.ticker import EngFormatter, LogLocator

from common.results import Figure, colour
from opm.results.findings import OpmFindings
from opm.results.scores import ORACLE, withheld_by_seed
from opm.results.verdicts import as_trained
from opm.task.terms import CELLS, Domain, Operation

# A condition's position in this list fixes its colour in every figure.
COLOUR_ORDER = (
    *("opm_shared", "domain_generalist", "proc_untied", "proc_clone", ORACLE),
    *("opm_dense_exec", "dense_transformer", "vanilla_moe", "oracle_moe", "bindings_only"),
    *("shared_interchange", "generalist_interchange", "dense_interchange"),
)


def figures(findings: OpmFindings) -> list[Figure]:
    conditions = findings.conditions
    trained = [name for name in conditions if name != ORACLE]
    shown = trained or conditions
    drawn = [
        Figure(
            "cells",
            "Accuracy by domain and operation",
            "Means over seeds. Outlined pairs were withheld from training. Chance is 0.5.",
            (8, 2.1 * -(-len(shown) // 2)),
            partial(_heat_maps, findings, shown),
        )
    ]
    if findings.effects:
        note = (
            f"A dot for each seed; the bar is the mean with its {findings.plan.level:.0%} "
            f"bootstrap interval. The dashed line is H1's margin of {findings.plan.margin}."
        )
        size = (7, 0.9 + 0.55 * len(findings.effects))
        drawn.append(Figure("effects", "Effects by seed", note, size, partial(_effects, findings)))
    if trained:
        note = (
            "A line for each run. Dots mark the selected checkpoints. Only observed pairs are used."
        )
        drawn.append(
            Figure("curves", "Learning curves", note, (8, 3), partial(_curves, findings, trained))
        )
        note = "A dot for each seed, and a bar at the median. Chance is 0.5."
        size = (7, 0.9 + 0.4 * len(trained))
        draw = partial(_spread, findings, trained)
        drawn.append(Figure("spread", "Accuracy on withheld pairs, by seed", note, size, draw))
    if costed := [name for name in trained if f"flops/{name}" in findings.metrics]:
        note = (
            f"Means over seeds. A hollow mark stayed below {findings.plan.learned} on observed "
            "pairs. The time is a run's share of its worker, for training and validation."
        )
        draw = partial(_costs, findings, costed)
        drawn.append(Figure("costs", "Accuracy against cost", note, (8, 3), draw))
    return drawn


def _heat_maps(findings: OpmFindings, conditions: list[str], canvas: Canvas) -> None:
    ordinary = findings.accuracies[
        findings.accuracies["split"].isin(["interpolation", "recombination"])
    ]
    means = ordinary.pivot_table("accuracy", "condition", "pair")
    panels = canvas.subplots(-(-len(conditions) // 2), 2, squeeze=False, sharey=True)
    for axes, name in zip(panels.flat, conditions, strict=False):
        values = means.loc[name, [*CELLS]].to_numpy().reshape(len(Domain), len(Operation))
        image = axes.imshow(values, vmin=0.5, vmax=1, cmap="Greys", aspect="auto", alpha=0.75)
        for pair, (row, column) in CELLS.items():
            value = values[row, column]
            color = "white" if value > 0.85 else "black"
            axes.text(column, row, f"{value:.3f}", ha="center", va="center", color=color)
            if pair in findings.recipe.data.withheld:
                corner, edge = (column - 0.47, row - 0.45), colour(name, COLOUR_ORDER)
                axes.add_patch(Rectangle(corner, 0.94, 0.9, fill=False, color=edge, linewidth=3))
        axes.set_title(name, color=colour(name, COLOUR_ORDER), fontweight="bold")
        axes.set_xticks(range(len(Operation)), [*Operation.__members__])
        axes.set_yticks(range(len(Domain)), [*Domain.__members__])
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    for axes in panels.flat[len(conditions) :]:
        axes.set_visible(False)
    canvas.colorbar(image, ax=panels, label="accuracy", extend="min", shrink=0.8)


def _effects(findings: OpmFindings, canvas: Canvas) -> None:
    axes = canvas.subplots()
    for row, (name, effect) in enumerate(findings.effects.items()):
        color = colour(name, COLOUR_ORDER)
        spread = row + np.linspace(0.1, 0.35, len(effect.by_seed))
        axes.scatter(effect.by_seed, spread, color=color, s=14, alpha=0.7, linewidth=0)
        axes.plot([effect.low, effect.high], [row - 0.1] * 2, color=color, linewidth=2)
        axes.plot(effect.mean, row - 0.1, marker="|", color=color, markersize=10, markeredgewidth=2)
    axes.axvline(findings.plan.margin, color="grey", linestyle="--", linewidth=1)
    axes.set_yticks(range(len(findings.effects)), [*findings.effects])
    axes.set_ylim(len(findings.effects) - 0.4, -0.5)
    axes.set_xlabel(f"accuracy on withheld pairs: {findings.plan.treatment} less this condition")


def _curves(findings: OpmFindings, conditions: list[str], canvas: Canvas) -> None:
    score, loss = canvas.subplots(1, 2)
    for name in conditions:
        style = {"color": colour(name, COLOUR_ORDER), "linewidth": 0.9, "alpha": 0.7}
        curves = findings.curves[findings.curves["condition"] == name]
        for _, run in curves.groupby("seed"):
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


def _spread(findings: OpmFindings, conditions: list[str], canvas: Canvas) -> None:
    axes, by_seed = canvas.subplots(), withheld_by_seed(findings.accuracies)
    for row, name in enumerate(conditions):
        scores, color = by_seed[name].dropna(), colour(name, COLOUR_ORDER)
        axes.scatter(
            scores, row + np.linspace(-0.2, 0.2, len(scores)), 14, color, alpha=0.7, linewidth=0
        )
        axes.plot([scores.median()] * 2, [row - 0.35, row + 0.35], color=color)
    axes.set_yticks(range(len(conditions)), conditions)
    axes.set(xlabel="accuracy on withheld pairs", ylim=(len(conditions) - 0.5, -0.5))


def _costs(findings: OpmFindings, conditions: list[str], canvas: Canvas) -> None:
    panels, metrics = canvas.subplots(1, 2, sharey=True), findings.metrics
    labels = {"flops": "active FLOPs for one example", "seconds": "seconds to train"}
    for axes, (cost, label) in zip(panels, labels.items(), strict=True):
        for name, marker in zip(conditions, itertools.cycle("os^Dv")):
            learned = as_trained(name, metrics) >= findings.plan.learned
            point = metrics[f"{cost}/{name}"], metrics[f"accuracy/recombination/{name}"]
            style = {
                "color": colour(name, COLOUR_ORDER),
                "fillstyle": "full" if learned else "none",
            }
            axes.plot(*point, marker, label=name, alpha=0.8, **style)
        axes.set(xlabel=label, xscale="log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_minor_formatter("")
    panels[0].set_ylabel("accuracy on withheld pairs")
    canvas.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
