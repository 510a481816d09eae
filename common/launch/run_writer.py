"""Writing the run of one claimed cell: its log, its curves, and at the end its files."""

import shutil
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import pandas as pd
import safetensors.torch
import torch

from common.code.loaded import watching
from common.errors import WithheldError, describe
from common.experiment.cell import Cell
from common.files import PARTIAL, read_checked, write_record
from common.launch import extend
from common.launch.job import Failures
from common.launch.model_state import ModelState
from common.launch.restore import CannotRestore
from common.launch.snapshots import Snapshots, predict_snapshots
from common.launch.stages import call_predict, call_train, conclude
from common.store.data import Dataset, to_parquet
from common.store.finished import prediction_fault
from common.store.history import append_row, finite, scores_at, start_history
from common.store.provenance import commit, versions, withheld_commit
from common.store.runs import HISTORY, PREDICTIONS, SNAPSHOTS, STATE, WEIGHTS, Run, now
from common.store.workspace import Workspace
from common.tracking.runs import Tracker
from common.training.fit import NoTraining
from common.training.member import Member, Row
from common.training.step import NotPackable, without_trainer


class MustRetrain(Exception):
    """`predict` needs more of the trained model than its run has stored."""


class RunWriter:
    def __init__(
        self, cell: Cell, device: torch.device, start: int, tracker: Tracker, failures: Failures
    ) -> None:
        self.cell, self.device, self.start, self.failures = cell, device, start, failures
        self.data = Dataset(cell.data_folder)
        self.parent = cell.parent.run_for_children if cell.parent else None
        if self.parent and not self.parent.done:
            raise WithheldError(f"Its parent, {self.parent.name}, has not finished.")
        ancestors = self.parent.lineage() if self.parent else []
        self.workspace = Workspace(cell.run, ancestors, str(device), cell.recipe.trainer.max_steps)
        self.token: str = cell.run.note("attempt")["token"]
        self.remarks: list[str] = []
        self.tracked = tracker.open(cell, self.token)
        self.not_extendable: str | None = None
        start_history(cell.run)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.tracked.close(self.cell.run if self.cell.run.done else None)

    def prepare(self) -> Member | NoTraining:
        """Call the study's `train`."""
        started = time.monotonic()
        with self.stage(self.cell.study.train.target):
            member = call_train(self.cell, self.data, self.workspace, self.parent)
        self._note_training()  # now, so that no checkpoint is resumed after an edit
        if isinstance(member, Member):
            member.on_row, member.on_failure = self._record, self._fail
            member.on_remark = self.remark
            self.model = ModelState(self.cell, member)
            self.snapshots = Snapshots(self.model, self.start)
            self.not_extendable = extend.why_not_extendable(self.cell, member)
            member.on_update = self._after_update
            if not self.not_extendable:
                member.also_save_at = member.settings.max_steps - 1 or None
            if not self.start:
                extend.discard_checkpoint(self.cell.run)
        self.prepare_seconds = time.monotonic() - started
        return member

    def _after_update(self, step: int) -> None:
        self.snapshots.after_update(step)
        if step >= self.cell.recipe.trainer.max_steps and not self.not_extendable:
            extend.set_checkpoint_aside(self.cell.run, before=self.cell.recipe.trainer.max_steps)

    @contextmanager
    def stage(self, target: str, anywhere: bool = True) -> Iterator[None]:
        """Wrap a call of the study's code: record what it loads, and explain sealed columns."""
        try:
            with watching(target, self.cell.identities.home, anywhere):
                yield
        except (KeyError, AttributeError) as error:
            splits = self.data.manifest["splits"].items()
            for split, column in ((name, c) for name, info in splits for c in info["sealed"]):
                if f"'{column}'" in str(error):
                    raise WithheldError(
                        f"{describe(error)}. The column '{column}' of the split '{split}' is "
                        "sealed: only `analyse` can read it, through `grid.labelled`. To score "
                        "during training, generate a validation split that is not sealed."
                    ) from error
            raise

    def _note_training(self) -> None:
        self.cell.note_loads(self.cell.study.train.target, self.cell.weights_version)

    def announce(self, execution: Mapping[str, Any]) -> None:
        """Log where and how the cell trains. `execution` has its device, pack and so on."""
        size, why = len(execution["pack"]), execution["not_packed"]
        self.cell.run.log(
            f"{f'resuming from step {self.start}' if self.start else 'starting'} on "
            f"{socket.gethostname()}, {execution['device']}, "
            + (f"in a pack of {size}" if size > 1 else f"alone, since {why}" if why else "alone")
        )

    def remark(self, text: str) -> None:
        self.cell.run.log(text)
        self.remarks.append(text)

    def _record(self, row: Row) -> None:
        if row["step"] > self.start:
            shown = [key for key in ("step", *self.cell.study.curves) if key in row]
            self.cell.run.log("  ".join(f"{key} {row[key]:.6g}" for key in shown))
        self._note_training()
        append_row(self.cell.run, row)
        self.tracked.log(row)

    def _fail(self, cause: str) -> None:
        self.cell.run.fail(cause)
        self.failures[self.cell.name] = cause

    def finish(self, member: Member | NoTraining, execution: Mapping[str, Any]) -> None:
        """Store the weights and the history, then predict and write the manifest."""
        run, started = self.cell.run, time.monotonic()
        evidence: dict[str, Any] = {}
        weights: dict[str, torch.Tensor] = {}
        history: list[Row] = [{"step": 0}]
        state, seconds, lost = None, 0.0, list[str]()
        snapshots, snapshot_files = list[int](), dict[str, str]()
        if isinstance(member, Member):
            self.snapshots.take(int(member.history[-1]["step"]))
            snapshots, snapshot_files = self.snapshots.store()
            with self.stage(self.cell.study.train.target, anywhere=False):
                evidence, weights = conclude(member)
            self._note_training()
            history, seconds = member.history, member.seconds
            content, lost = self.model.save(random=member.random), self.model.lost()
            lost += [] if content else ["the model's attributes"]
            state = run.store(STATE, content) if content else None
            if snapshots and lost:
                self.remark(
                    f"Training changes {', '.join(lost)}, which a snapshot cannot hold, so the "
                    "snapshots' predictions were made without that."
                )
            # The steps may have loaded further code.
            self.not_extendable = extend.why_not_extendable(self.cell, member)
        files = {
            WEIGHTS: run.store(WEIGHTS, safetensors.torch.save(weights)),
            HISTORY: run.store(HISTORY, to_parquet(pd.DataFrame(history))),
        }
        del weights
        earlier = self.cell.run_with_weights()  # equal weights keep its token, and so its children
        earlier_manifest = earlier.manifest if earlier else {"files": {}}
        token = (
            earlier_manifest["token"]
            if earlier_manifest["files"].get(WEIGHTS) == files[WEIGHTS]
            else self.token
        )
        shorter = run.note("shorter") or None
        trained = {
            "selected_step": (selected := evidence.pop("selected_step", history[-1]["step"])),
            "scores": finite(scores_at(history, selected)),
            "evidence": evidence | self.workspace.evidence,
            "files": files | snapshot_files | self.workspace.files,
            "state": state,
            "lost_state": lost,
            "snapshots": snapshots,
            "checkpoint": None if self.not_extendable else extend.store_checkpoint(run),
            "not_extendable": self.not_extendable,
            "shorter_run": shorter and {key: shorter[key] for key in ("run", "step", "reason")},
            **execution,
            "remarks": self.remarks,
            "commit": commit(self.cell.identities.home),
            "withheld_commit": withheld_commit(),
            "versions": versions(),
            "token": token,
            "seconds": self.prepare_seconds + seconds + time.monotonic() - started,
            "training_seconds": round(seconds, 3),
        }
        self._predict_and_store(member, trained)

    def predict_again(self, earlier: Run) -> None:
        """Predict from the weights of `earlier`, which only an edit to `predict` made stale."""
        trained, run = dict(earlier.manifest), self.cell.run
        if trained["state"] is None or trained["lost_state"]:
            raise MustRetrain("its run does not hold all that `predict` may use")
        member = self.prepare()
        assert isinstance(member, Member), "only a model's run stores a state"
        state = read_checked(earlier.folder / STATE, trained["state"], earlier.remedy)
        weights = earlier.content(WEIGHTS)
        try:
            saved = self.model.restore(weights, state)
        except (RuntimeError, LookupError) as error:
            raise MustRetrain(f"training changes its layers ({describe(error)})") from None
        member.random = saved["random"]
        predicted = trained.pop("predicted")
        for key in ("evidence", "files"):
            trained[key] = {k: v for k, v in trained[key].items() if k not in predicted[key]}
        run.store(STATE, state)
        for name in trained["files"]:
            run.store(name, earlier.content(name))
        if (name := trained["checkpoint"]) and (earlier.folder / name).exists():
            run.store(name, (earlier.folder / name).read_bytes())
        trained["seconds"] -= predicted["seconds"]
        run.log(f"predicting again from the weights of {earlier.code}")
        self.workspace.evidence.update(trained["evidence"])
        self.workspace.files.update(trained["files"])
        try:
            with without_trainer(member.fit.model):
                self._predict_and_store(member, trained)
        except NotPackable:
            raise MustRetrain("`predict` uses the model's Trainer") from None

    def _predict_and_store(self, member: Member | NoTraining, trained: Mapping[str, Any]) -> None:
        cell, run, workspace, started = self.cell, self.cell.run, self.workspace, time.monotonic()
        files, faults = dict[str, str](), list[str]()

        def store(step: int | None, predictions: pd.DataFrame) -> None:
            if fault := prediction_fault(predictions, self.data):
                faults.append(f"The model {fault}{f' at step {step}' if step else ''}.")
                return
            cell.note_loads(target, cell.identities.predictions())
            name = PREDICTIONS if step is None else f"{SNAPSHOTS}/{step}/{PREDICTIONS}"
            files[name] = run.store(name, to_parquet(predictions))

        with self.stage(target := cell.study.predict.target):
            store(None, call_predict(cell, self.data, member, workspace))
            try:
                predict_snapshots(cell, self.data, workspace, trained["snapshots"], store)
            except CannotRestore as error:  # the training is still good, so the cell is done
                self.remark(f"The snapshots have no predictions. {error}")
                files = {name: files[name] for name in files.keys() & {PREDICTIONS}}
        if faults:
            self._fail(faults[0])
            return
        files |= workspace.files
        seconds = time.monotonic() - started
        manifest = {
            **{key: value for key, value in trained.items() if key != "format"},
            "name": cell.name,
            "code": run.code,
            "stages": cell.study.stages,
            **cell.description(),
            "data": {
                "folder": str(self.data.folder.relative_to(cell.root)),
                "fingerprint": self.data.fingerprint,
            },
            "parent": self._parent_record(),
            "remarks": [*dict.fromkeys([*trained["remarks"], *self.remarks])],
            "files": trained["files"] | files,
            "evidence": trained["evidence"] | workspace.evidence,
            "predicted": {
                "files": sorted(files.keys() - trained["files"].keys()),
                "evidence": sorted(workspace.evidence.keys() - trained["evidence"].keys()),
                "seconds": round(seconds, 3),
                "commit": commit(cell.identities.home),
            },
            "seconds": round(trained["seconds"] + seconds, 3),
            "finished": now(),
        }
        run.log(f"done; selected step {manifest['selected_step']}")
        extend.note_length(cell)
        write_record(run.folder / "manifest.json", manifest)
        shutil.rmtree(run.work)
        for leftover in run.folder.rglob(f".*{PARTIAL}"):
            leftover.unlink()

    def _parent_record(self) -> dict[str, str] | None:
        if self.parent is None:
            return None
        self.parent.content(WEIGHTS)  # checks that they are unchanged since this run read them
        return {
            "folder": str(self.parent.folder.relative_to(self.cell.root)),
            "weights": self.parent.manifest["files"][WEIGHTS],
        }
