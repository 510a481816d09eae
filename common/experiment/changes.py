"""Saying why runs are stale, and how long they took."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from common.experiment.cell import Cell
from common.experiment.identity import Version
from common.files import read_note
from common.store.runs import Run, State

MAX_CAUSES_SHOWN = 4


def explain_staleness(cells: Sequence[Cell]) -> Iterator[str]:
    """Yield a sentence on the cells that must train again, and one on those that only predict."""
    predicting = [(cell, run) for cell in cells if (run := cell.run_with_weights())]
    training = [
        (c, runs[0]) for c in cells if not c.run_with_weights() and (runs := _older_runs(c))
    ]
    if training:
        distinct = {(cell.run.code, run.code): (cell, run) for cell, run in training}
        causes = [cause for pair in distinct.values() for cause in _retraining_causes(*pair)]
        seconds = sum(read_note(r.folder / "manifest.json").get("seconds", 0) for _, r in training)
        yield (
            f"{len(training)} are stale, since {_join_causes(causes)} changed. Their old runs took "
            f"about {timedelta(seconds=max(1, round(seconds)))} of one worker's time; "
            "accept_stale=true would reuse them."
        )
    if predicting:
        cell, old = predicting[0][0], {run.code.partition("_")[2] for _, run in predicting}
        causes = [
            c
            for revision in old
            for c in _changed_files(cell, revision, cell.identities.predictions())
        ]
        yield (
            f"{len(predicting)} keep their weights and only predict again, since "
            f"{_join_causes(causes or ['the name of `predict`'])} changed."
        )


def _older_runs(cell: Cell) -> list[Run]:
    return cell.versions() or (cell.run.versions() if cell.state() is State.STALE else [])


def _retraining_causes(cell: Cell, run: Run) -> list[str]:
    if run.code == run.weights_code:
        return ["the release of withheld"]
    causes = _changed_files(cell, run.weights_code, cell.weights_version)
    if data := read_note(run.folder / "manifest.json").get("data"):
        causes += _changed_files(cell, data["folder"].rpartition("-")[2], cell.data_version)
    if not cell.matches(run):
        return causes or ["a default of the recipe"]
    return causes or ["the parent run" if cell.parent else "the name of the recipe's class"]


def _changed_files(cell: Cell, revision: str, current: Version) -> list[str]:
    revisions = cell.identities.revisions
    old, new = revisions.record(revision).get("sources", {}), current.code.files
    edited = [file for file in old | new if old.get(file) != new.get(file)]
    # A file enters or leaves the reached code because another was edited, so name that other one.
    return ([f for f in edited if f in old and f in new] or edited) + revisions.changed_loads(
        revision
    )


def _join_causes(causes: Sequence[str]) -> str:
    distinct = [*dict.fromkeys(causes)]
    more = (
        f" and {len(distinct) - MAX_CAUSES_SHOWN} more" if len(distinct) > MAX_CAUSES_SHOWN else ""
    )
    return ", ".join(distinct[:MAX_CAUSES_SHOWN]) + more
