"""The figures of an owner-field experiment."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure as Canvas

from common.results import PALETTE, Figure
from owner_field.analyse import OwnerFindings

LINE_STYLES = {"acquisition": "-", "hidden": "--", "retention": ":"}
PANELS_PER_ROW = 5


def figures(findings: OwnerFindings) -> list[Figure]:
    rows = -(-len(findings.variants) // PANELS_PER_ROW)
    note = "Exact answers at each scored step, as means over seeds."
    plots = [
        Figure(
            "curves", "Scores by step", note, (8.5, 0.7 + 1.45 * rows), partial(_curves, findings)
        )
    ]
    inspected = pd.DataFrame(
        {
            name: pd.DataFrame([fork.inspected for fork in forks.values()]).mean()
            for name, forks in findings.variants.items()
        }
    ).T.dropna(how="all")
    if not inspected.empty:
        height = 1 + 0.24 * len(inspected)
        note = (
            "Cross-validated accuracy of a linear probe for a development owner's deciding byte, "
            "at the position that has to write it. Means over seeds. Only what a fork scores above "
            "an untrained network of its design can come from training."
        )
        probes = {"probe_": "the fork", "untrained_probe_": "an untrained network"}
        panels = {
            key: (name, "layers applied") for key, name in probes.items() if f"{key}0" in inspected
        }
        draw = partial(_heatmaps, inspected, panels)
        plots.append(Figure("probes", "Layer probes", note, (7, height), draw))
        note = (
            "On development owners; the last byte ends the answer. Left: the share of examples "
            "whose first error falls there. Right: the right byte's log-probability. Means over "
            "seeds."
        )
        panels = {
            "first_error_": ("first error", "byte of the answer"),
            "log_probability_": ("log-probability", "byte of the answer"),
        }
        plots.append(
            Figure(
                "bytes",
                "Errors by byte",
                note,
                (8.5, height),
                partial(_heatmaps, inspected, panels),
            )
        )
    return plots


def _curves(findings: OwnerFindings, canvas: Canvas) -> None:
    count = len(findings.variants)
    panels = canvas.subplots(
        -(-count // PANELS_PER_ROW), min(count, PANELS_PER_ROW), sharey=True, squeeze=False
    )
    for axes, (name, forks) in zip(panels.flat, findings.variants.items(), strict=False):
        means = pd.concat(fork.curve for fork in forks.values()).groupby(level=0).mean()
        for (score, dashes), colour in zip(LINE_STYLES.items(), PALETTE, strict=False):
            axes.plot(means[score], dashes, color=colour, label=score)
        axes.set_title(name, fontsize=8)
        axes.set(ylim=(-0.05, 1.05), xticks=[0, means.index[-1]])
    for axes in panels.flat[count:]:
        axes.set_visible(False)
    canvas.legend(
        *panels[0, 0].get_legend_handles_labels(),
        loc="outside upper center",
        ncols=len(LINE_STYLES),
    )
    canvas.supxlabel("step", fontsize=9)


def _heatmaps(inspected: pd.DataFrame, panels: dict[str, tuple[str, str]], canvas: Canvas) -> None:
    """`panels` maps a prefix of column names to a heatmap's title and the label of its x axis."""
    row = canvas.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (prefix, (title, label)) in zip(row, panels.items(), strict=True):
        values = inspected.filter(regex=f"^{prefix}").rename(
            columns=lambda key: int(key.rpartition("_")[2])
        )
        values = values.sort_index(axis=1)
        darkest = max(1.0, values.abs().max(axis=None))
        axes.imshow(values.abs(), vmin=0, vmax=darkest, cmap="Blues", aspect="auto")
        for y, (_, variant) in enumerate(values.iterrows()):
            for x, value in variant.dropna().items():
                colour = "white" if abs(value) > 0.6 * darkest else "black"
                axes.text(x, y, f"{value:z.2f}", ha="center", va="center", color=colour, fontsize=7)
        axes.set(title=title, xlabel=label, xticks=values.columns)
        axes.set_yticks(range(len(values)), values.index)
