"""Saying why runs are stale, and how long they took."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from common.experiment.cell import Cell
from common.experiment.identity import Version
from common.files import read_note
from common.store.runs import Run, State

SHOWN = 4  # causes


def staleness(cells: Sequence[Cell]) -> Iterator[str]:
    """A sentence for those that train again, and one for those that only predict again."""
    predicting = [(cell, run) for cell in cells if (run := cell.trained())]
    training = [(c, runs[0]) for c in cells if not c.trained() and (runs := _older(c))]
    if training:
        distinct = {(cell.run.code, run.code): (cell, run) for cell, run in training}
        causes = [cause for pair in distinct.values() for cause in _of_weights(*pair)]
        seconds = sum(read_note(r.folder / "manifest.json").get("seconds", 0) for _, r in training)
        yield (
            f"{len(training)} are stale, since {_listed(causes)} changed. Their old runs took "
            f"about {timedelta(seconds=max(1, round(seconds)))} of one worker's time; "
            "accept_stale=true would reuse them."
        )
    if predicting:
        cell, old = predicting[0][0], {run.code.partition("_")[2] for _, run in predicting}
        causes = [c for each in old for c in _changed(cell, each, cell.identities.predictions())]
        yield (
            f"{len(predicting)} keep their weights and only predict again, since "
            f"{_listed(causes or ['the name of `predict`'])} changed."
        )


def _older(cell: Cell) -> list[Run]:
    return cell.versions() or (cell.run.versions() if cell.state() is State.STALE else [])


def _of_weights(cell: Cell, run: Run) -> list[str]:
    if run.code == run.weights_code:
        return ["the release of withheld"]
    causes = _changed(cell, run.weights_code, cell.weights_version)
    if data := read_note(run.folder / "manifest.json").get("data"):
        causes += _changed(cell, data["folder"].rpartition("-")[2], cell.data_version)
    if not cell.is_of(run):
        return causes or ["a default of the recipe"]
    return causes or ["the parent run" if cell.parent else "the name of the recipe's class"]


def _changed(cell: Cell, revision: str, present: Version) -> list[str]:
    revisions = cell.identities.revisions
    old, new = revisions.record(revision).get("sources", {}), present.code.files
    edited = [file for file in old | new if old.get(file) != new.get(file)]
    # One that is reached only now, or no longer, is so because of an edit to another.
    return ([f for f in edited if f in old and f in new] or edited) + revisions.changed_loads(
        revision
    )


def _listed(causes: Sequence[str]) -> str:
    distinct = [*dict.fromkeys(causes)]
    more = f" and {len(distinct) - SHOWN} more" if len(distinct) > SHOWN else ""
    return ", ".join(distinct[:SHOWN]) + more
