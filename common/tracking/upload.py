"""What one W&B run is to hold, as plain values that can be passed to another process."""

from dataclasses import dataclass, field
from typing import Any

from common.tracking.session import import_wandb


@dataclass
class Upload:
    identifier: str
    description: dict[str, Any]  # arguments of `wandb.init`, such as the project and the config
    root: str
    receipt: str  # a file that is written once the whole run has arrived
    replaces: list[str] = field(default_factory=list)  # offline files that it makes needless
    offline_file: str | None = None  # if given, this is synced, and the fields below are unused
    rows: list[dict[str, float]] = field(default_factory=list)
    summary: dict[str, Any] = field(default_factory=dict)
    results: dict[str, Any] = field(default_factory=dict)
    tables: dict[str, Any] = field(default_factory=dict)  # the columns and rows of each
    figures: dict[str, Any] = field(default_factory=dict)  # the path and caption of each
    exit_code: int | None = None  # None while the cell trains, and 1 if it stopped unfinished

    def add_row(self, row: dict[str, float]) -> None:
        """Append a row, or replace the last one if that has the same step."""
        if self.rows and self.rows[-1]["step"] == row["step"]:
            self.rows[-1] = row
        else:
            self.rows.append(row)

    def log_rows(self, run: Any, start: int, stop: int) -> None:
        if start == 0 < stop:
            run.define_metric("*", step_metric="step")
        for row in self.rows[start:stop]:
            run.log(dict(row), step=int(row["step"]), commit=True)

    def finish(self, run: Any, rows_logged: int = 0) -> None:
        """Log all that `run` still lacks, and finish it."""
        wandb = import_wandb()
        self.log_rows(run, rows_logged, len(self.rows))
        tables = {key: wandb.Table(*table) for key, table in self.tables.items()}
        figures = {
            key: wandb.Image(path, caption=caption) for key, (path, caption) in self.figures.items()
        }
        if report := self.results | tables | figures:
            run.log(report, step=0, commit=True)
        run.summary.update(self.summary)
        run.finish(exit_code=self.exit_code)
