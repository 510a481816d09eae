"""A job: one pack with its settings fully resolved, so that later edits to YAML cannot reach it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from common.experiment.cell import Cell
from common.experiment.identity import Identities
from common.experiment.options import Options
from common.experiment.study import Study
from common.files import digest, read_record, write_record
from common.store.runs import Run

Failures = dict[str, str]  # the cause, by the name of the run


@dataclass(frozen=True, eq=False)
class Job:
    experiment: str
    options: Options
    cells: Sequence[Cell]
    compiled: bool

    def write(self) -> Path:
        record = {
            "experiment": self.experiment,
            "options": self.options.plain(),
            "compiled": self.compiled,
            "study": self.cells[0].study.plain(),
            "cells": [_cell_record(cell) for cell in self.cells],
        }
        return _write(Path(self.options.root, "jobs"), record)

    def halves(self) -> list[Job]:
        return [replace(self, cells=half) for half in _halves(self.cells)]


def _halves[T](items: Sequence[T]) -> tuple[Sequence[T], Sequence[T]]:
    middle = (len(items) + 1) // 2
    return items[:middle], items[middle:]


def _write(folder: Path, record: dict[str, Any]) -> Path:
    path = folder / f"{digest(record)[:16]}.json"
    write_record(path, record)
    return path


def halve_written_job(path: Path) -> list[Path]:
    """Write the halves of the job at `path`, whose runs keep the names that the launcher gave."""
    record = read_record(path)
    return [_write(path.parent, record | {"cells": half}) for half in _halves(record["cells"])]


def _cell_record(cell: Cell) -> dict[str, Any]:
    return {"axes": cell.axes, **cell.description(), "run": str(cell.run.folder)}


def launched_runs(path: Path) -> list[Run]:
    """Return the job's runs as the launcher named them, under the code that it saw."""
    return [Run(Path(entry["run"])) for entry in read_record(path)["cells"]]


def read_job(path: Path) -> Job:
    record = read_record(path)
    options = Options.model_validate(record["options"])
    identities = Identities(Path(options.root), Study.model_validate(record["study"]))
    cells = [
        Cell.from_record(identities, entry, accept_stale=options.accept_stale)
        for entry in record["cells"]
    ]
    return Job(record["experiment"], options, cells, record["compiled"])
