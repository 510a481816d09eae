"""Sending each cell's history and selected step to the logger. No test score is sent."""

from collections.abc import Mapping
from typing import Any

from common.experiment.cell import Cell
from common.files import digest, write_bytes
from common.store.runs import Run
from common.tracking.local import LocalRun
from common.tracking.session import Session


class Tracker(Session):
    def identifier(self, *parts: object) -> str:
        return digest([self.logger.entity, self.logger.project, self.experiment, *parts])[:16]

    def open(self, cell: Cell, token: str) -> "WandbRun | LocalRun":
        """Return the cell's log. Its id follows `token`, which only retraining changes."""
        if self.logger.name in ("csv", "tensorboard"):
            return LocalRun(self.logger.name, self.root / "logs" / self.experiment, cell, token)
        return WandbRun(self, cell, self.identifier(token))


class WandbRun:
    """A cell's W&B run. It starts on first use, so a pack that is split leaves no empty runs."""

    def __init__(self, tracker: Tracker, cell: Cell, identifier: str) -> None:
        self.tracker, self.cell, self.identifier = tracker, cell, identifier
        self.handle: Any = None

    @property
    def wanted(self) -> bool:
        return self.tracker.active and not self.tracker.receipt(self.identifier).exists()

    def experiment(self) -> Any:
        if self.handle is None and self.tracker.active:
            cell, tracker = self.cell, self.tracker
            axes = {key: value for key, value in cell.axes.items() if key not in cell.config}
            names = {"study": cell.study.name, "experiment": tracker.experiment, "run": cell.name}
            with tracker.guarded():
                self.handle = tracker.start(
                    self.identifier,
                    name=" ".join(map(str, cell.axes.values())),
                    job_type="cell",
                    tags=[cell.study.name],
                    config=cell.config | axes | names,
                )
                self.handle.define_metric("*", step_metric="step")
        return self.handle

    def log(self, row: Mapping[str, float]) -> None:
        if self.experiment() and self.tracker.active:
            with self.tracker.guarded():
                if row["step"] >= self.handle.step:  # a resumed run replays its history
                    self.handle.log(dict(row), step=int(row["step"]), commit=True)

    def close(self, finished: Run | None) -> None:
        if self.handle is None:
            return
        with self.tracker.guarded():
            if finished:
                self.handle.summary["selected_step"] = finished.manifest["selected_step"]
            self.handle.finish(exit_code=0 if finished else 1)
            if finished and self.tracker.active:
                write_bytes(self.tracker.receipt(self.identifier), b"")
