"""The figures of an owner-field experiment."""

from functools import partial

import pandas as pd
from matplotlib.figure import Figure as Canvas

from common.results import PALETTE, Figure
from owner_field.analyse import OwnerFindings

CURVES = {"acquisition": "-", "hidden": "--", "retention": ":"}
PANELS = 5  # in a row


def figures(found: OwnerFindings) -> list[Figure]:
    rows = -(-len(found.variants) // PANELS)
    note = "Exact answers at each scored step, as means over seeds."
    result = [
        Figure("curves", "Scores by step", note, (8.5, 0.7 + 1.45 * rows), partial(_curves, found))
    ]
    inspected = pd.DataFrame(
        {
            name: pd.DataFrame([fork.inspected for fork in forks.values()]).mean()
            for name, forks in found.variants.items()
        }
    ).T.dropna(how="all")
    if not inspected.empty:
        height = 1 + 0.24 * len(inspected)
        note = (
            "Cross-validated accuracy of a linear probe for a development owner's deciding byte, "
            "at the position that has to write it. Means over seeds."
        )
        draw = partial(_maps, inspected, {"probe_": ("probe accuracy", "layers applied")})
        result.append(Figure("probes", "Layer probes", note, (4.5, height), draw))
        note = (
            "On development owners; the last byte ends the answer. Left: the share of examples "
            "whose first error falls there. Right: the right byte's log-probability. Means over "
            "seeds."
        )
        panels = {
            "first_error_": ("first error", "byte of the answer"),
            "log_probability_": ("log-probability", "byte of the answer"),
        }
        result.append(
            Figure(
                "bytes", "Errors by byte", note, (8.5, height), partial(_maps, inspected, panels)
            )
        )
    return result


def _curves(found: OwnerFindings, canvas: Canvas) -> None:
    count = len(found.variants)
    panels = canvas.subplots(-(-count // PANELS), min(count, PANELS), sharey=True, squeeze=False)
    for axes, (name, forks) in zip(panels.flat, found.variants.items(), strict=False):
        means = pd.concat(fork.curve for fork in forks.values()).groupby(level=0).mean()
        for (score, dashes), ink in zip(CURVES.items(), PALETTE, strict=False):
            axes.plot(means[score], dashes, color=ink, label=score)
        axes.set_title(name, fontsize=8)
        axes.set(ylim=(-0.05, 1.05), xticks=[0, means.index[-1]])
    for axes in panels.flat[count:]:
        axes.set_visible(False)
    canvas.legend(
        *panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=len(CURVES)
    )
    canvas.supxlabel("step", fontsize=9)


def _maps(inspected: pd.DataFrame, panels: dict[str, tuple[str, str]], canvas: Canvas) -> None:
    row = canvas.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (prefix, (title, label)) in zip(row, panels.items(), strict=True):
        values = inspected.filter(regex=f"^{prefix}").rename(
            columns=lambda key: int(key.rpartition("_")[2])
        )
        values = values.sort_index(axis=1)
        darkest = max(1.0, values.abs().max(axis=None))
        axes.imshow(values.abs(), vmin=0, vmax=darkest, cmap="Blues", aspect="auto")
        for y, (_, own) in enumerate(values.iterrows()):
            for x, value in own.dropna().items():
                ink = "white" if abs(value) > 0.6 * darkest else "black"
                axes.text(x, y, f"{value:z.2f}", ha="center", va="center", color=ink, fontsize=7)
        axes.set(title=title, xlabel=label, xticks=values.columns)
        axes.set_yticks(range(len(values)), values.index)
