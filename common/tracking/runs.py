"""One W&B run for each cell. It gets the history and the selected step, never a test score."""

from collections.abc import Mapping
from typing import Any

from common.experiment.cell import Cell
from common.store.files import digest, write_bytes
from common.store.runs import Run
from common.tracking.session import Session


class Tracker(Session):
    def identifier(self, *parts: object) -> str:
        return digest([self.logger.entity, self.logger.project, self.experiment, *parts])[:16]

    def open(self, cell: Cell, token: str) -> "TrackedRun":
        """`token` lasts through resumes and changes on retraining, and so does the W&B id."""
        tracked = TrackedRun(self, self.identifier(token))
        if self.active:
            with self.guarded():
                tracked.handle = self.start(
                    tracked.identifier,
                    name=" ".join(map(str, cell.axes.values())),
                    job_type="cell",
                    tags=[cell.study.name],
                    config={
                        **cell.config,
                        **{
                            key: value for key, value in cell.axes.items() if key not in cell.config
                        },
                        "study": cell.study.name,
                        "experiment": self.experiment,
                        "run": cell.name,
                    },
                )
                tracked.handle.define_metric("*", step_metric="step")
        return tracked


class TrackedRun:
    def __init__(self, tracker: Tracker, identifier: str) -> None:
        self.tracker, self.identifier = tracker, identifier
        self.handle: Any = None

    def log(self, row: Mapping[str, float]) -> None:
        if self.handle and self.tracker.active:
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
