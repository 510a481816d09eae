"""One table that sets the values of a sweep side by side, with the best on validation marked."""

import math
import statistics
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from common.experiment.compose import Experiment
from common.experiment.scores import Criterion, run_with_history, scores_of
from common.grouping import group_by
from common.reporting.document import Table
from common.reporting.formats import ABSENT, number
from common.store.history import Row

BEST = "best"
MAX_METRICS = 3  # of the reports', beside the validation score


@dataclass
class Setting:
    """The cells that differ only in seed."""

    values: Mapping[str, Any]  # of the swept keys and the grid's axes
    seeds: list[int] = field(default_factory=list)
    finished: list[Row] = field(default_factory=list)  # the scores of each finished seed
    metrics: dict[str, float] = field(default_factory=dict)  # from its own report
    best: bool = False

    def scores(self, column: str) -> list[float]:
        return [row[column] for row in self.finished if math.isfinite(row.get(column, math.nan))]


class Sweep:
    """`experiments` are the points of one experiment's sweep, and `swept` the keys to compare.

    `metrics` holds those of each point's report, once there are reports.
    """

    def __init__(
        self,
        experiments: Sequence[Experiment],
        swept: Collection[str],
        metrics: Sequence[Mapping[str, float]] = (),
    ) -> None:
        self.swept, self.settings = swept, list[Setting]()
        for index, experiment in enumerate(experiments):
            self.settings += _settings(experiment, metrics[index] if metrics else {})
        columns = {name for setting in self.settings for row in setting.finished for name in row}
        self.criterion = Criterion.of(experiments[0].study, columns)
        rivals = group_by(
            self.settings, lambda s: str([v for key, v in s.values.items() if key not in swept])
        )
        self.settings = [setting for group in rivals for setting in group]
        for group in rivals:
            self._mark_best(group)

    def _mark_best(self, rivals: Sequence[Setting]) -> None:
        """Nothing is marked until every rival has a score for each of its seeds."""
        if self.criterion is None or self.criterion.best is None or len(rivals) < 2:
            return
        scores = [setting.scores(self.criterion.column) for setting in rivals]
        if all(len(row) == len(s.seeds) for row, s in zip(scores, rivals, strict=True)):
            means = [*map(statistics.fmean, scores)]
            best = max(means) if self.criterion.best == "highest" else min(means)
            for setting, mean in zip(rivals, means, strict=True):
                setting.best = mean == best

    def _summary(self, setting: Setting) -> list[float | None]:
        scores = setting.scores(self.criterion.column) if self.criterion else []
        return [statistics.fmean(scores), min(scores), max(scores)] if scores else [None] * 3

    def as_json(self) -> dict[str, Any]:
        rows = [
            {"values": setting.values, "seeds": len(setting.finished), "best": setting.best}
            | dict(zip(("mean", "lowest", "highest"), self._summary(setting), strict=True))
            for setting in self.settings
        ]
        return {"score": self.criterion and self.criterion.column, "settings": rows}

    def table(self) -> Table:
        keys = [*dict.fromkeys(key for setting in self.settings for key in setting.values)]
        metrics = [*dict.fromkeys(name for s in self.settings for name in s.metrics)][:MAX_METRICS]
        score = self.criterion.column if self.criterion else "Score"
        marks = [BEST] if any(setting.best for setting in self.settings) else []
        rows = [
            [
                *(str(setting.values.get(key, ABSENT)) for key in keys),
                _count(len(setting.finished), len(setting.seeds)),
                *map(_digits, self._summary(setting)),
                *(BEST * setting.best for _ in marks),
                *(number(setting.metrics.get(name)) for name in metrics),
            ]
            for setting in self.settings
        ]
        columns = [*keys, "Seeds", score, "Lowest", "Highest", *("" for _ in marks), *metrics]
        title = f"Sweep of {', '.join(self.swept)}" if self.swept else "Validation scores"
        return Table("sweep", title, columns, rows, self._note(bool(metrics)), len(keys))

    def _note(self, has_metrics: bool) -> str:
        if self.criterion is None:
            return "No finished run has a validation score, or any of study.curves, in its history."
        column, best = self.criterion.column, self.criterion.best
        note = f"The mean and range of {column} at the stored weights. Unit: the finished seed."
        if self.swept and best:
            note += f" Best is the {best} mean among a condition's values; it is no test."
        elif self.swept:
            note += " To mark the best, put a score first in study.curves and set study.best."
        if column.startswith("train"):
            note += " That is a training score, since this study logs no validation score."
        if any(key.partition(".")[0] == "data" for key in self.swept):
            note += " The values have different data, so their scores may not be comparable."
        return note + " The last columns, from each value's report, choose nothing." * has_metrics


def _settings(experiment: Experiment, metrics: Mapping[str, float]) -> list[Setting]:
    settings: dict[str, Setting] = {}
    for cell in experiment.leaf_cells:
        values = {key: value for key, value in cell.axes.items() if key != "seed"}
        setting = settings.setdefault(str(values), Setting({**values, **experiment.swept}))
        setting.seeds.append(cell.recipe.seed)
        if (run := run_with_history(cell)).done:
            setting.finished.append(scores_of(run))
    conditions = [setting.values["condition"] for setting in settings.values()]
    if len(set(conditions)) == len(conditions):  # otherwise a metric may span several settings
        for setting, condition in zip(settings.values(), conditions, strict=True):
            for name, value in metrics.items():
                kind, _, last = name.rpartition("/")
                if kind != "validation" and (last == condition or len(conditions) == 1):
                    setting.metrics[kind if last == condition else name] = value
    return [*settings.values()]


def _count(finished: int, seeds: int) -> str:
    return str(seeds) if finished == seeds else f"{finished} of {seeds}"


def _digits(score: float | None) -> str:
    """Four decimals, unless that would show a small loss as zero."""
    return f"{score:.2e}" if score and abs(score) < 1e-3 else number(score)
