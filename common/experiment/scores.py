"""A cell's validation scores so far, and which of them ranks a study's runs. No label is read."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from common.experiment.cell import Cell
from common.experiment.study import Study
from common.store.history import Row, finite, read_history, scores_at
from common.store.runs import Run

_LOWER_IS_BETTER = {"loss", "error", "err", "perplexity", "ppl", "nll", "mse", "mae", "rmse"}
_HIGHER_IS_BETTER = {"accuracy", "acc", "score", "match", "mastery", "f1", "auc", "auroc"}


def run_with_history(cell: Cell) -> Run:
    """The finished run that has the cell's weights, or else the run that is training them."""
    return cell.result() or cell.run_with_weights() or cell.run


def scores_of(run: Run) -> Row:
    """Return the stored weights' scores with their `step`, or an unfinished run's latest scores."""
    if not run.done:
        return finite(scores_at(read_history(run)))
    manifest = run.manifest  # that of an earlier release has no scores
    return manifest.get("scores") or finite(scores_at(read_history(run), manifest["selected_step"]))


@dataclass(frozen=True)
class Criterion:
    """The column of the history by which runs are compared."""

    column: str
    best: str | None  # "highest", "lowest", or none where nothing says which

    @classmethod
    def of(cls, study: Study, columns: Collection[str]) -> Criterion | None:
        """The first of the study's `curves`, but any validation score before a training one."""
        declared = [name for name in study.curves if name in columns]
        if study.best and declared[:1] == [*study.curves[:1]] and declared:
            return cls(declared[0], study.best)
        candidates = [name for name in declared if not name.startswith("train")]
        candidates += sorted(name for name in columns if name.startswith(("val", "dev")))
        column = next(iter([*candidates, *declared]), None)
        if column is None:
            return None
        words = set(re.findall(r"[a-z0-9]+", column.lower()))
        if words & _LOWER_IS_BETTER:
            return cls(column, "lowest")
        return cls(column, "highest" if words & _HIGHER_IS_BETTER else None)
