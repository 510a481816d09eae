"""Sending each cell's history and selected step to the logger. No test score is sent."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from common.errors import describe
from common.experiment.cell import Cell
from common.experiment.options import Options
from common.files import digest
from common.store.runs import Run
from common.tracking.folder import WandbFolder, sole_delivery, write_receipt
from common.tracking.local import LocalRun
from common.tracking.outbox import Outbox, warn
from common.tracking.session import client_settings, closing_on_error, start_run
from common.tracking.upload import Upload


class Tracker:
    """Warns once at W&B's first failure, and then stops sending. Local records stay complete."""

    def __init__(self, options: Options, experiment: str) -> None:
        self.logger, self.root, self.experiment = options.logger, Path(options.root), experiment
        self.folder = WandbFolder(self.root)
        self.active = self.logger.name == "wandb"
        self.offline, self.entity, self.place = True, None, "offline"
        if self.active:
            with self.guarded():
                settings = client_settings(self.logger)
                self.offline, self.entity = settings.mode in ("offline", "dryrun"), settings.entity
                if not self.offline:
                    self.place = digest([settings.base_url, self.entity])[:16]

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.active:
                warn(f"W&B failed ({describe(error)})")
            self.active = False

    def open(self, cell: Cell, token: str) -> WandbRun | LocalRun:
        """Return the cell's log. Its id follows `token`, which only retraining changes."""
        if self.logger.name in ("csv", "tensorboard"):
            return LocalRun(self.logger.name, self.root / "logs" / self.experiment, cell, token)
        return WandbRun(self, cell, token)

    def identifier(self, *parts: object) -> tuple[str, bool]:
        """Return a run's id, and whether the run is already whole where it is to go."""
        # Earlier releases hashed the entity too. A run that they began keeps that id.
        usual, old = (
            digest([entity, self.logger.project, self.experiment, *parts])[:16]
            for entity in (None, self.logger.entity)
        )
        identifier = old if self.folder.knows(old) else usual
        if self.offline:
            return identifier, self.folder.has_any_receipt(identifier)
        sent = self.folder.receipt(self.place, identifier).exists()
        return identifier, sent or (identifier == old and self.folder.earlier_release_sent(old))

    def upload(self, identifier: str, **description: Any) -> Upload:
        """Return an empty upload with this id."""
        location = {"project": self.logger.project, "entity": self.entity, "group": self.experiment}
        receipt = self.folder.receipt(self.place, identifier)
        replaces = [str(file) for file in self.folder.unsynced(identifier)]
        return Upload(identifier, location | description, str(self.root), str(receipt), replaces)

    @property
    def outbox(self) -> Outbox:
        return Outbox.shared(self.logger.deadline_s)

    def deliver(self, upload: Upload) -> None:
        """Hand a whole run to the sender, or offline, write its folder."""
        if not self.offline:
            self.outbox.post(upload)
            return
        with sole_delivery(upload) as wanted:
            if wanted:
                scratch = self.folder.new_scratch()
                run = start_run(upload.identifier, upload.description, scratch, offline=True)
                with closing_on_error(run):
                    upload.finish(run)
                self.folder.keep_offline_run(scratch)
                write_receipt(upload)

    def sync(self, file: Path) -> None:
        """Hand the file of an offline run to the sender, if there is a server."""
        if not self.offline:
            upload = self.upload(file.stem.removeprefix("run-"))
            upload.offline_file, upload.replaces, upload.exit_code = str(file), [str(file)], 0
            self.outbox.post(upload)


class WandbRun:
    """A cell's W&B run. It starts on first use, so a pack that is split leaves no empty runs."""

    def __init__(self, tracker: Tracker, cell: Cell, token: str) -> None:
        self.tracker, self.cell = tracker, cell
        self.identifier, self.delivered = "", True
        if tracker.active:
            with tracker.guarded():
                self.identifier, self.delivered = tracker.identifier(token)
        self.posted: tuple[Outbox, int] | None = None
        self.module_run: Any = None

    @property
    def wanted(self) -> bool:
        return self.tracker.active and not self.delivered

    @cached_property
    def upload(self) -> Upload:
        cell = self.cell
        axes = {key: value for key, value in cell.axes.items() if key not in cell.config}
        names = {"study": cell.study.name, "experiment": self.tracker.experiment, "run": cell.name}
        return self.tracker.upload(
            self.identifier,
            name=" ".join(map(str, cell.axes.values())),
            job_type="cell",
            tags=[cell.study.name],
            config=cell.config | axes | names,
        )

    def experiment(self) -> Any:
        """Return the module's `self.logger.experiment`, or None without W&B."""
        return _StartedOnUse(self._ensure_module_run) if self.tracker.active else None

    def _ensure_module_run(self) -> Any:
        """Start a second run for the module's own calls. It is offline, so no call can wait."""
        if self.module_run is None and self.tracker.active:
            with self.tracker.guarded():
                identifier = f"{self.identifier}-module{uuid.uuid4().hex[:6]}"
                description = self.upload.description | {"job_type": "module"}
                self.scratch = self.tracker.folder.new_scratch()
                self.module_run = start_run(identifier, description, self.scratch, offline=True)
        if self.module_run is None:
            from lightning.fabric.loggers.logger import _DummyExperiment

            return _DummyExperiment()
        return self.module_run

    def log(self, row: Mapping[str, float]) -> None:
        if not self.wanted:
            return
        with self.tracker.guarded():
            if self.tracker.offline:
                self.upload.add_row(dict(row))
                return
            self.posted = self.posted or (outbox := self.tracker.outbox, outbox.post(self.upload))
            outbox, number = self.posted
            outbox.amend(number, row=dict(row))

    def close(self, finished: Run | None) -> None:
        tracker = self.tracker
        with tracker.guarded():
            if self.module_run is not None:
                self.module_run.finish()
                tracker.sync(tracker.folder.keep_offline_run(self.scratch))
            if not self.wanted:
                return
            summary = {"selected_step": finished.manifest["selected_step"]} if finished else {}
            if self.posted:
                outbox, number = self.posted
                outbox.amend(number, summary=summary, exit_code=0 if finished else 1)
            elif finished and self.upload.rows:
                self.upload.summary, self.upload.exit_code = summary, 0
                tracker.deliver(self.upload)


class _StartedOnUse:
    """Stands for a run until it is used, since every Trainer asks for `logger.experiment`."""

    def __init__(self, start: Callable[[], Any]) -> None:
        self._start = start

    def __getattr__(self, name: str) -> Any:
        return getattr(self._start(), name)
