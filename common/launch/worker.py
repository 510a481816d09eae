"""Running one job: claim its cells, train them alone or as a pack, and store each."""

import functools
import gc
import shutil
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch
from torch._dynamo.exc import TorchDynamoException

from common.errors import describe, is_disk_full
from common.experiment.cell import Cell
from common.experiment.study import MATMUL_PRECISIONS, load
from common.files import digest, write_with
from common.grouping import group_by
from common.launch.extend import start_from_shorter_run
from common.launch.job import Failures, Job, launched_runs, read_job
from common.launch.packs import earlier_packs
from common.launch.run_writer import MustRetrain, RunWriter
from common.store.provenance import commit, own_commit, versions
from common.store.runs import SNAPSHOTS, Run
from common.tracking.runs import Tracker
from common.training import checkpoints
from common.training.alone import train_alone
from common.training.eligibility import UNTRAINED, obstacle, structure
from common.training.fit import NoTraining
from common.training.packed import train_pack
from common.training.process import is_usable, prepare_process
from common.training.resume import CannotResume
from common.training.step import NotPackable, without_trainer

PROGRESS_SECONDS = 3
UNTOLD = "it has no others to be packed with"  # a reason that no user asks for
CODE_CHANGED = (
    "The code changed after this cell was launched, so it was not run. "
    "Launch again to train it with the new code."
)


def run_job(path: Path, device_name: str) -> Failures:
    """Cells that are done, or claimed by another process, are left alone."""
    device = torch.device(device_name if device_name.startswith("cuda") else "cpu")
    runs = launched_runs(path)
    try:
        job = _after_parents(path)
        present = [cell.run for cell in job.cells]
        _load_code(job)
        precision = MATMUL_PRECISIONS.get(job.cells[0].study.train.target.partition(".")[0])
        prepare_process(job.options.launch.cores, device, precision or "highest")
    except Exception as error:
        return _refuse(runs, describe(error), traceback.format_exc())
    if present != runs:
        # `status` now looks under the new code's hash, and the launcher under the old one.
        return _refuse([*runs, *present], CODE_CHANGED)
    with ExitStack() as claims:
        mine = [
            cell
            for cell in job.cells
            if not cell.run.done and claims.enter_context(cell.run.claim()) and not cell.run.done
        ]
        worker = _Worker(device, Tracker(job.options, job.experiment))
        worker.run(replace(job, cells=mine))
        return worker.failures


def _after_parents(path: Path) -> Job:
    """Another launcher may be training them, and a cell's identity holds its finished parent's."""
    job = read_job(path)
    awaited = {cell.parent.serving for cell in job.cells if cell.parent}
    awaited = {run for run in awaited if not run.done}
    for run in awaited:
        with run.claim(wait=-1):
            pass
    return read_job(path) if awaited else job


def _load_code(job: Job) -> None:
    """Now, beside its hash: by the end of training the checkout may hold other code."""
    study = job.cells[0].study
    for target in (study.train.target, study.predict.target, *job.cells[0].targets):
        load(target)
    commit(job.cells[0].identities.home)
    own_commit()
    versions()


def _refuse(runs: Sequence[Run], cause: str, detail: str = "") -> Failures:
    return {run.name: cause for run in runs if run.fail_unless_taken(cause, detail)}


class _Worker:
    def __init__(self, device: torch.device, tracker: Tracker) -> None:
        self.device, self.tracker = device, tracker
        self.failures: Failures = {}
        self.not_compiled: str | None = None  # why, once compiling has failed

    def run(self, job: Job) -> None:
        """Cells that have trained together before go on together, since that is exact."""
        left = [cell for cell in job.cells if not self._predicted_again(job, cell)]
        for cell in left:
            _take_over_checkpoints(cell)
            start_from_shorter_run(cell, self.device)
        packs = earlier_packs(left)
        for cells in group_by(left, lambda cell: packs.get(cell.name)):
            self.isolate(replace(job, cells=cells))

    def _predicted_again(self, job: Job, cell: Cell) -> bool:
        """Whether stored weights have settled the cell, so that it need not train."""
        earlier = cell.trained()
        if earlier is None or checkpoints.steps_in(cell.run.work) != {0}:
            return False
        try:
            note = {"token": earlier.manifest["token"], "not_packed": None, **cell.origin()}
            cell.run.write_note("attempt", note)
            cell.run.forgive()
            with RunWriter(cell, self.device, 0, self.tracker, self.failures) as writer:
                writer.predict_again(earlier)
        except MustRetrain as reason:
            cell.run.log(f"training again, since {reason}")
            cell.run.forget_attempt()
            return False
        except Exception as error:
            self._fail([cell], error)
        return True

    def _fail(self, cells: Sequence[Cell], error: Exception) -> None:
        for cell in cells:
            cell.run.fail(describe(error), traceback.format_exc())
            self.failures[cell.name] = describe(error)

    def isolate(self, job: Job) -> None:
        """A pack that raises, for want of memory or one member's fault, is split and retried."""
        for start, indices in checkpoints.group_by_resume_step(
            [cell.run.work for cell in job.cells]
        ):
            pack = replace(job, cells=[job.cells[index] for index in indices])
            if parts := self._try(pack, start):
                # Only outside the handler does the traceback let go of the pack's memory.
                gc.collect()
                torch.cuda.empty_cache()
            for part in parts:
                self.isolate(part)

    def _try(self, job: Job, start: int) -> Sequence[Job]:
        """Returns the parts of the job that are to be tried again."""
        try:
            return self._train(job, start)
        except NotPackable as reason:
            return _taken_apart(replace(job, cells=self._left(job)), str(reason))
        except CannotResume as reason:
            job.cells[0].run.log(f"starting afresh, since it cannot resume exactly: {reason}")
            _start_afresh(job.cells[0])
            return [job]
        except Exception as error:
            if not is_usable(self.device):
                raise  # the process is lost, and its launcher starts another
            if isinstance(error, TorchDynamoException) and job.compiled and not self.not_compiled:
                return self._uncompiled(job, error)  # no C++ compiler, no Triton, too old a GPU
            left = self._left(job)
            if is_disk_full(error) or len(job.cells) == 1:
                self._fail(left, error)
                return []
            for cell in left:
                cell.run.log(f"its pack of {len(job.cells)} is split after: {describe(error)}")
            return replace(job, cells=left).halves()

    def _left(self, job: Job) -> list[Cell]:
        return [cell for cell in job.cells if not cell.run.done and cell.name not in self.failures]

    def _uncompiled(self, job: Job, error: Exception) -> list[Job]:
        self.not_compiled = describe(getattr(error, "inner_exception", error))
        return [job]

    def _train(self, job: Job, start: int) -> Sequence[Job]:
        """Returns the packs to try instead, where the cells' tensors differ in shape."""
        compiled = job.compiled and not self.not_compiled
        if compiled:
            torch.compiler.reset()  # after eight shapes it would stop compiling
        _begin(job)
        first = job.cells[0].run
        not_packed = first.note("attempt")["not_packed"]
        # A pack of one is also how a lone cell is compiled whole, and replayed as a CUDA graph.
        wanted = compiled or job.options.launch.pack_of_one
        packed = len(job.cells) > 1 or (wanted and not_packed is None)
        packed = checkpoints.is_packed(first.work) if start and len(job.cells) == 1 else packed
        on_gpu = self.device.type == "cuda"
        setting = {
            "device": torch.cuda.get_device_name(self.device) if on_gpu else "cpu",
            "threads": job.options.launch.cores,
            "compiled": compiled,
            "pack": [cell.name for cell in job.cells],
            "not_packed": None if packed or not_packed in (UNTRAINED, UNTOLD) else not_packed,
        }
        with ExitStack() as stack:
            writers, members = [], []
            for cell in job.cells:
                writer = RunWriter(cell, self.device, start, self.tracker, self.failures)
                writers.append(stack.enter_context(writer))
                member = writer.prepare()
                if isinstance(member, NoTraining):
                    if packed:
                        raise NotPackable(UNTRAINED)
                    writer.announce(setting)
                    writer.finish(member, setting)
                    return []
                members.append(member)
                if packed and (reason := obstacle(member)):
                    raise NotPackable(reason)
            if packed:
                shapes = dict(zip(job.cells, map(structure, members), strict=True))
                if len(groups := group_by(job.cells, shapes.__getitem__)) > 1:
                    return [_begin(replace(job, cells=cells)) for cells in groups]
            for writer in writers:
                writer.announce(setting)
                if job.compiled and self.not_compiled:
                    writer.remark(f"The step was not compiled, since: {self.not_compiled}")
            progress, curves = _progress(writers), writers[0].tracked.experiment
            with writers[0].stage(job.cells[0].study.train.target, anywhere=False):
                if packed:
                    train_pack(members, start, compiled, progress)
                else:
                    train_alone(members[0], start, compiled, progress, first.folder, curves)
            for writer, member in zip(writers, members, strict=True):
                if packed:
                    stack.enter_context(without_trainer(member.fit.model))
                if not member.failed:
                    writer.finish(member, setting)
        return []


def _begin(job: Job, not_packed: str | None = None) -> Job:
    for cell in job.cells:
        cell.run.begin([each.name for each in job.cells], cell.origin(), not_packed)
    return job


def _taken_apart(job: Job, reason: str) -> list[Job]:
    """Cells of several recipes are tried again by recipe. Those of one recipe train alone."""
    for cell in job.cells:
        _start_afresh(cell)
    if len(job.cells) == 1 and job.compiled and not job.options.launch.pack_of_one:
        return [_begin(job, UNTOLD)]
    if len(groups := _by_recipe(job)) > 1:
        return [
            _begin(replace(job, cells=cells), reason if len(cells) == 1 else None)
            for cells in groups
        ]
    return [_begin(replace(job, cells=[cell]), reason) for cell in job.cells]


def _take_over_checkpoints(cell: Cell) -> None:
    """An unfinished run is not lost to an edit of `predict`, such as one that mends its failure."""
    run = cell.run
    for other in run.siblings():
        if other.weights_code == run.weights_code and other != run and not run.note("attempt"):
            with other.claim(wait=0) as free:
                if free and not other.done and checkpoints.steps_in(other.work) != {0}:
                    kept = (f"{SNAPSHOTS}/*/[!.]*", "last-*", "resume-*", "attempt.json")
                    for path in (path for pattern in kept for path in other.work.glob(pattern)):
                        copy = run.work / path.relative_to(other.work)
                        write_with(copy, functools.partial(shutil.copyfile, path))


def _start_afresh(cell: Cell) -> None:
    if checkpoints.steps_in(cell.run.work) != {0}:
        cell.run.forget_attempt()
    checkpoints.discard(cell.run.work)
    if (note := cell.run.note("shorter")).get("step"):
        cell.run.write_note("shorter", note | {"step": 0, "reason": "it could not resume exactly"})


def _by_recipe(job: Job) -> list[list[Cell]]:
    return group_by(job.cells, lambda cell: digest(cell.config | {"seed": None}))


def _progress(writers: Sequence[RunWriter]) -> Callable[[int], None]:
    """Notes the step and the pace now and then, for `status` and the live display."""
    first: tuple[int, float] | None = None
    due = 0.0

    def on_step(step: int) -> None:
        nonlocal first, due
        now = time.monotonic()
        if first is None:  # the first step may have included compiling
            first, due = (step, now), now + 1
        elif now >= due:
            pace = (step - first[0]) / (now - first[1])
            for writer in writers:
                writer.cell.run.write_note("progress", {"step": step, "steps_per_second": pace})
            due = now + max(PROGRESS_SECONDS, 100 * (time.monotonic() - now))

    return on_step
