"""What a study's `report` returns, and the report that is built around it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure as Canvas

from common.reporting.findings import Findings
from common.store.finished import FinishedRun


@dataclass(frozen=True)
class Table:
    """`note` states the n, the unit of analysis and the kind of interval."""

    name: str
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str
    text_columns: int = 1  # the leading columns, which are set flush left


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    note: str
    size: tuple[float, float]  # inches
    draw: Callable[[Canvas], None]


@dataclass(frozen=True)
class Document:
    """The first table and figure are the main ones. That table also prints in the terminal."""

    title: str
    tables: Sequence[Table]
    figures: Sequence[Figure] = ()
    remarks: Sequence[str] = ()


@dataclass(frozen=True)
class Report:
    experiment: str
    identity: str
    folder: Path
    confirmatory: bool
    standing: str  # why it is confirmatory or not, and any caveat about the code
    findings: Findings
    document: Document
    provenance: Mapping[str, str]
    runs: Sequence[FinishedRun]
    opened: bool  # whether the analysis read any sealed label
    recorded: Table | None = None  # the main table of the result that this one replicates

    def summary(self) -> dict[str, Any]:
        return {
            "experiment": self.experiment,
            "confirmatory": self.confirmatory,
            "metrics": dict(self.findings.metrics),
            "verdicts": {name: v.outcome.value for name, v in self.findings.verdicts.items()},
            "standing": self.standing,
            "provenance": dict(self.provenance),
            "dir": str(self.folder),
        }
