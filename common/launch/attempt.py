"""One attempt at one claimed cell: the study's `train` before it, `predict` and the store after."""

import inspect
import shutil
import socket
import time
from collections.abc import Callable, Mapping
from typing import Any, Self

import pandas as pd
import safetensors.torch
import torch

from common.errors import WithheldError
from common.experiment.cell import Cell
from common.launch.job import Failures
from common.store.data import Dataset, to_parquet
from common.store.files import PARTIAL, write_record
from common.store.finished import prediction_fault
from common.store.provenance import commit, versions
from common.store.runs import WEIGHTS, Run, now
from common.store.workspace import Workspace
from common.tracking.runs import Tracker
from common.training.fit import Fit
from common.training.member import Member, Row
from common.training.randomness import seed_everything


class Attempt:
    def __init__(
        self, cell: Cell, device: torch.device, start: int, tracker: Tracker, failures: Failures
    ) -> None:
        self.cell, self.device, self.start, self.failures = cell, device, start, failures
        self.data = Dataset(cell.data_folder)
        self.parent = _finished_parent(cell)
        ancestors = self.parent.lineage() if self.parent else []
        self.workspace = Workspace(cell.run, ancestors, str(device), cell.recipe.trainer.max_steps)
        self.token: str = cell.run.note("attempt")["token"]
        self.remarks: list[str] = []
        self.tracked = tracker.open(cell, self.token)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.tracked.close(self.cell.run if self.cell.run.done else None)

    def member(self) -> Member:
        cell, train = self.cell, self.cell.study.train.load()
        inputs = self._workspace_for(train)
        if self.parent and not inputs:
            inputs["parent"] = safetensors.torch.load(self.parent.content(WEIGHTS))
        started = time.monotonic()
        seed_everything(cell.recipe.seed)
        fit = train(cell.recipe, self.data, **inputs)
        if not isinstance(fit, Fit):
            raise WithheldError(
                f"{cell.study.train.target} returned a {type(fit).__name__}. It must return a Fit: "
                "Fit(model, rows, sampler) or Fit.from_loaders(model, ...)."
            )
        self.preparing = time.monotonic() - started
        handlers = (self._record, self._fail, self._remark)
        return Member(fit, cell.recipe.trainer, self.device, cell.run.work, *handlers)

    def announce(self, setting: Mapping[str, Any]) -> None:
        size, why = len(setting["pack"]), setting["not_packed"]
        self.cell.run.log(
            f"{f'resuming from step {self.start}' if self.start else 'starting'} on "
            f"{socket.gethostname()}, {setting['device']}, "
            + (f"in a pack of {size}" if size > 1 else f"alone, since {why}" if why else "alone")
        )

    def _remark(self, text: str) -> None:
        self.cell.run.log(text)
        self.remarks.append(text)

    def _workspace_for(self, stage: Callable[..., Any]) -> dict[str, Any]:
        wanted = "workspace" in inspect.signature(stage).parameters
        return {"workspace": self.workspace} if wanted else {}

    def _record(self, row: Row) -> None:
        if row["step"] > self.start:
            shown = [key for key in ("step", *self.cell.study.curves) if key in row]
            self.cell.run.log("  ".join(f"{key} {row[key]:.6g}" for key in shown))
        self.tracked.log(row)

    def _fail(self, cause: str) -> None:
        self.cell.run.fail(cause)
        self.failures[self.cell.name] = cause

    def finish(self, member: Member, setting: Mapping[str, Any]) -> None:
        cell, run, started = self.cell, self.cell.run, time.monotonic()
        predict = cell.study.predict.load()
        with member.own_randomness(), torch.no_grad():
            evidence, inputs = member.conclude(), self._workspace_for(predict)
            predictions = predict(cell.recipe, self.data, member.fit.model, **inputs)
        if fault := prediction_fault(predictions, self.data):
            self._fail(f"The model {fault}.")
            return
        weights = {
            name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
            for name, tensor in member.fit.model.state_dict().items()
        }
        files = {
            WEIGHTS: safetensors.torch.save(weights),
            "predictions.parquet": to_parquet(predictions),
            "history.parquet": to_parquet(pd.DataFrame(member.history)),
        }
        manifest = {
            "name": cell.name,
            "code": run.code,
            "stages": cell.study.stages,
            "config": cell.config,
            "data": {
                "folder": str(self.data.folder.relative_to(cell.root)),
                "fingerprint": self.data.fingerprint,
            },
            "parent": self._parent_record(),
            "files": {name: run.store(name, own) for name, own in files.items()}
            | self.workspace.files,
            "selected_step": evidence.pop("selected_step", member.history[-1]["step"]),
            "evidence": evidence | self.workspace.evidence,
            **setting,
            "remarks": self.remarks,
            "commit": commit(),
            "versions": versions(),
            "token": self.token,
            "seconds": round(self.preparing + member.seconds + time.monotonic() - started, 3),
            "training_seconds": round(member.seconds, 3),
            "finished": now(),
        }
        run.log(f"done; selected step {manifest['selected_step']}")
        write_record(run.folder / "manifest.json", manifest)
        shutil.rmtree(run.work)
        for leftover in run.folder.glob(f".*{PARTIAL}"):
            leftover.unlink()

    def _parent_record(self) -> dict[str, str] | None:
        if self.parent is None:
            return None
        self.parent.content(WEIGHTS)  # still as it was when this run read it
        return {
            "folder": str(self.parent.folder.relative_to(self.cell.root)),
            "weights": self.parent.manifest["files"][WEIGHTS],
        }


def _finished_parent(cell: Cell) -> Run | None:
    if cell.parent is None:
        return None
    if cell.parent.result() is None:
        with cell.parent.run.claim(wait=-1):  # another launcher may be training it
            pass
    if (parent := cell.parent.result()) is None:
        raise WithheldError(f"Its parent, {cell.parent.name}, has not finished.")
    return parent
