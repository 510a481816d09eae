"""The report's figures."""

from collections.abc import Iterator
from functools import partial

from matplotlib.figure import Figure as Canvas

from common.results import Figure, colour
from peer_experts.data.people import FIELDS
from peer_experts.recipe import BASELINES
from peer_experts.results.scores import ANSWER_COLUMNS, ScoredGraph

LABELS = {"graph": "with the interpreter", "expert_alone": "expert alone", "parent_alone": "parent"}
LABELS |= {name: f"{label}, then expert" for name, label in BASELINES.items()}


def figures(graph: ScoredGraph) -> Iterator[Figure]:
    note = "Right answers of one graph."
    yield Figure("answers", "Answers", note, (6.5, 1.8), partial(_answers, graph))
    note = f"Each mark is one wording of the {[*graph.splits][-1]} questions."
    draw = partial(_wordings, graph)
    yield Figure("wordings", "Accuracy by wording", note, (6.5, 2.4), draw)


def _answers(graph: ScoredGraph, canvas: Canvas) -> None:
    panels = canvas.subplots(1, len(graph.splits), sharey=True, squeeze=False)[0]
    for axes, split in zip(panels, graph.splits, strict=True):
        rows = graph.known(split)
        shown = [answerer for answerer in LABELS if answerer in rows]
        colours = [colour(answerer, [*LABELS]) for answerer in shown]
        bars = axes.barh([LABELS[name] for name in shown], rows[shown].mean(), color=colours)
        axes.bar_label(bars, [f"{rows[answerer].sum():,}" for answerer in shown], padding=3)
        axes.set(title=f"{split}, of {len(rows):,}", xlabel="accuracy", xlim=(0, 1.15))
        axes.set_xticks([0, 0.25, 0.5, 0.75, 1])
    panels[0].invert_yaxis()


def _wordings(graph: ScoredGraph, canvas: Canvas) -> None:
    rows = graph.known([*graph.splits][-1])
    for axes, field in zip(canvas.subplots(1, len(FIELDS), sharey=True), FIELDS, strict=True):
        means = rows[rows["field"] == field].groupby("wording")[["graph", "expert_alone"]].mean()
        means = means.sort_values("expert_alone", ascending=False)
        positions = range(len(means))
        axes.vlines(positions, means["expert_alone"], means["graph"], color="#cccccc", zorder=0)
        for answerer, marker in (("graph", "o"), ("expert_alone", "x")):
            style = {
                "color": colour(answerer, [*ANSWER_COLUMNS]),
                "label": LABELS[answerer],
                "markersize": 4,
            }
            axes.plot(positions, means[answerer], marker, **style)
        axes.set(
            title=field, xticks=[], xlabel="wording", xlim=(-1, len(means)), ylim=(-0.04, 1.04)
        )
    canvas.axes[0].set_ylabel("accuracy")
    canvas.legend(*canvas.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
