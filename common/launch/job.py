"""A job: one pack with its settings fully resolved, so that later edits to YAML cannot reach it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from common.experiment.cell import Cell
from common.experiment.options import Options
from common.experiment.study import Study, load
from common.store.files import digest, read_record, write_record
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
            "cells": [_entry(cell) for cell in self.cells],
        }
        path = Path(self.options.root, "jobs", f"{digest(record)[:16]}.json")
        write_record(path, record)
        return path

    def halves(self) -> list["Job"]:
        middle = (len(self.cells) + 1) // 2
        return [replace(self, cells=part) for part in (self.cells[:middle], self.cells[middle:])]


def _entry(cell: Cell) -> dict[str, Any]:
    kind = type(cell.recipe)
    return {
        "axes": cell.axes,
        "class": f"{kind.__module__}.{kind.__qualname__}",
        "recipe": cell.config,
        "run": str(cell.run.folder),
    }


def launched_runs(path: Path) -> list[Run]:
    """The runs that the launcher meant, under the code that it saw."""
    return [Run(Path(entry["run"])) for entry in read_record(path)["cells"]]


def read_job(path: Path) -> Job:
    record = read_record(path)
    options = Options.model_validate(record["options"])
    study = Study.model_validate(record["study"])
    cells = [
        Cell(
            Path(options.root),
            study,
            entry["axes"],
            load(entry["class"]).model_validate(entry["recipe"]),
            options.accept_stale,
        )
        for entry in record["cells"]
    ]
    return Job(record["experiment"], options, cells, record["compiled"])
