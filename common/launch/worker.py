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

from common.errors import describe, is_disk_full
from common.experiment.cell import Cell
from common.experiment.study import MATMUL_PRECISIONS, load
from common.files import digest, write_with
from common.grouping import group_by
from common.launch import precision
from common.launch.cards import hardware, tried_device
from common.launch.extend import start_from_shorter_run
from common.launch.job import Failures, Job, launched_runs, read_job
from common.launch.machine import check_before_job
from common.launch.packs import earlier_packs
from common.launch.run_writer import MustRetrain, RunWriter
from common.store.provenance import commit, versions, withheld_commit
from common.store.runs import SNAPSHOTS, Run
from common.tracking.runs import Tracker
from common.training import checkpoints
from common.training.alone import train_alone
from common.training.compiling import compiler_refusal, why_not_compilable
from common.training.eligibility import UNTRAINED, stacking_key, why_not_packable
from common.training.fit import NoTraining
from common.training.packed import train_pack
from common.training.process import allow_nondeterminism_after, is_usable, prepare_process
from common.training.resume import CannotResume
from common.training.step import NotPackable, without_trainer

PROGRESS_SECONDS = 3
ONLY_CELL = "it has no others to be packed with"  # a reason that is never shown to the user
CODE_CHANGED = (
    "The code changed after this cell was launched, so it was not run. "
    "Launch again to train it with the new code."
)


def run_job(path: Path, device_name: str) -> Failures:
    """Run the job at `path`. Cells that are done, or claimed by another process, are left alone.

    A `MachineFault` is raised before any cell is claimed, so the job can go elsewhere.
    """
    runs = launched_runs(path)
    check_before_job(path)
    device = tried_device(device_name)
    try:
        job = _read_job_after_parents(path)
        current_runs = [cell.run for cell in job.cells]
        _load_code(job)
        matmul = MATMUL_PRECISIONS.get(job.cells[0].study.train.target.partition(".")[0])
        prepare_process(job.options.launch.cores, device, matmul or "highest")
    except Exception as error:
        return _fail_runs(runs, describe(error), traceback.format_exc())
    if current_runs != runs:
        # `status` now looks under the new code's hash, and the launcher under the old one.
        return _fail_runs([*runs, *current_runs], CODE_CHANGED)
    with ExitStack() as claims:
        claimed = [
            cell
            for cell in job.cells
            if not cell.run.done and claims.enter_context(cell.run.claim()) and not cell.run.done
        ]
        worker = _Worker(device, Tracker(job.options, job.experiment))
        worker.run(replace(job, cells=claimed))
        return worker.failures


def _read_job_after_parents(path: Path) -> Job:
    """Wait for any parent that another launcher is training, and read the job.

    The job is read again after a wait, since a cell's identity depends on its finished parent.
    """
    job = read_job(path)
    awaited = {cell.parent.run_for_children for cell in job.cells if cell.parent}
    awaited = {run for run in awaited if not run.done}
    for run in awaited:
        with run.claim(wait=-1):
            pass
    return read_job(path) if awaited else job


def _load_code(job: Job) -> None:
    """Import the code now, just after hashing it, since the checkout may change during training."""
    study = job.cells[0].study
    for target in (study.train.target, study.predict.target, *job.cells[0].targets):
        load(target)
    commit(job.cells[0].identities.home)
    withheld_commit()
    versions()


def _fail_runs(runs: Sequence[Run], cause: str, detail: str = "") -> Failures:
    return {run.name: cause for run in runs if run.fail_unless_taken(cause, detail)}


class _Worker:
    def __init__(self, device: torch.device, tracker: Tracker) -> None:
        self.device, self.tracker = device, tracker
        self.failures: Failures = {}
        self.not_compiled: str | None = None  # why, once compiling has failed
        self.nondeterministic: str | None = None  # a remark, once an operation had to be so

    def run(self, job: Job) -> None:
        """Train the job's cells. Cells that shared a pack stay together, to resume exactly."""
        left = [cell for cell in job.cells if not self._try_predict_only(job, cell)]
        for cell in left:
            _take_over_checkpoints(cell)
        left = [precision.on_device(cell, self.device, job.options.launch) for cell in left]
        for cell in left:
            start_from_shorter_run(cell, self.device)
        packs = earlier_packs(left)
        for cells in group_by(left, lambda cell: (packs.get(cell.name), cell.in_fp32)):
            self._train_or_split(replace(job, cells=cells))

    def _try_predict_only(self, job: Job, cell: Cell) -> bool:
        """Predict from stored weights if possible. Return False if the cell still has to train."""
        earlier = cell.run_with_weights()
        if earlier is None or checkpoints.saved_steps(cell.run.work) != {0}:
            return False
        try:
            note = {"token": earlier.manifest["token"], "not_packed": None, **cell.origin()}
            cell.run.write_note("attempt", note)
            cell.run.clear_failure()
            cell = cell.as_it_ran(earlier)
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

    def _train_or_split(self, job: Job) -> None:
        """Train the cells. A pack that raises is split, to fit in memory or isolate a fault."""
        folders = [cell.run.work for cell in job.cells]
        for start, indices in checkpoints.group_by_resume_step(folders):
            pack = replace(job, cells=[job.cells[index] for index in indices])
            if retries := self._try_training(pack, start):
                # Only outside the handler does the traceback let go of the pack's memory.
                gc.collect()
                torch.cuda.empty_cache()
            for retry in retries:
                self._train_or_split(retry)

    def _try_training(self, job: Job, start: int) -> Sequence[Job]:
        """Train from step `start`, and return the jobs to try next if that did not work."""
        try:
            return self._train(job, start)
        except NotPackable as reason:
            return _split_unpackable(replace(job, cells=self._unfinished(job)), str(reason))
        except CannotResume as reason:
            job.cells[0].run.log(f"starting afresh, since it cannot resume exactly: {reason}")
            _start_afresh(job.cells[0])
            return [job]
        except Exception as error:
            if not is_usable(self.device):
                raise  # the process is lost, and its launcher starts another
            if allow_nondeterminism_after(error):
                operation = str(error).partition(" does not have")[0][:100]
                self.nondeterministic = (
                    f"{operation} has no deterministic kernel on a GPU, so the same run, repeated "
                    "or resumed, may round differently."
                )
                return [replace(job, cells=self._unfinished(job))]
            if job.compiled and not self.not_compiled and (refusal := compiler_refusal(error)):
                self.not_compiled = refusal
                return [job]
            left = self._unfinished(job)
            if is_disk_full(error) or len(job.cells) == 1:
                self._fail(left, error)
                return []
            for cell in left:
                cell.run.log(f"its pack of {len(job.cells)} is split after: {describe(error)}")
            return replace(job, cells=left).halves()

    def _unfinished(self, job: Job) -> list[Cell]:
        return [cell for cell in job.cells if not cell.run.done and cell.name not in self.failures]

    def _train(self, job: Job, start: int) -> Sequence[Job]:
        """Train and store the cells. If their tensors differ in shape, return smaller jobs."""
        trainer = job.cells[0].recipe_as_run.trainer
        if job.compiled and not self.not_compiled:
            self.not_compiled = why_not_compilable(trainer, self.device)
        compiled = job.compiled and not self.not_compiled
        if compiled:
            torch.compiler.reset()  # after eight shapes it would stop compiling
        _record_start(job)
        first = job.cells[0].run
        not_packed = first.note("attempt")["not_packed"]
        # A pack of one is also how a lone cell is compiled whole, and replayed as a CUDA graph.
        wants_pack = compiled or job.options.launch.pack_of_one
        packed = len(job.cells) > 1 or (wants_pack and not_packed is None)
        packed = checkpoints.is_packed(first.work) if start and len(job.cells) == 1 else packed
        execution = {
            "device": hardware(self.device) if self.device.type == "cuda" else "cpu",
            "hardware": hardware(self.device),
            "threads": job.options.launch.cores,
            "precision": trainer.precision,
            "compiled": compiled,
            "pack": [cell.name for cell in job.cells],
            "not_packed": None if packed or not_packed in (UNTRAINED, ONLY_CELL) else not_packed,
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
                    writer.announce(execution)
                    writer.finish(member, execution)
                    return []
                members.append(member)
                if packed and (reason := why_not_packable(member)):
                    raise NotPackable(reason)
            if packed:
                shapes = dict(zip(job.cells, map(stacking_key, members), strict=True))
                if len(groups := group_by(job.cells, shapes.__getitem__)) > 1:
                    return [_record_start(replace(job, cells=cells)) for cells in groups]
            for writer in writers:
                writer.announce(execution)
                if job.compiled and self.not_compiled:
                    writer.remark(f"The step was not compiled, since: {self.not_compiled}")
                if self.nondeterministic:
                    writer.remark(self.nondeterministic)
            progress, logger_experiment = _progress(writers), writers[0].tracked.experiment
            with writers[0].stage(job.cells[0].study.train.target, anywhere=False):
                if packed:
                    train_pack(members, start, compiled, progress)
                else:
                    train_alone(
                        members[0], start, compiled, progress, first.folder, logger_experiment
                    )
            for writer, member in zip(writers, members, strict=True):
                if packed:
                    stack.enter_context(without_trainer(member.fit.model))
                if not member.failed:
                    writer.finish(member, execution)
        return []


def _record_start(job: Job, not_packed: str | None = None) -> Job:
    for cell in job.cells:
        cell.run.begin([member.name for member in job.cells], cell.origin(), not_packed)
    return job


def _split_unpackable(job: Job, reason: str) -> list[Job]:
    """Split a job that cannot be packed: by recipe if it has several, or else into single cells."""
    for cell in job.cells:
        _start_afresh(cell)
    if len(job.cells) == 1 and job.compiled and not job.options.launch.pack_of_one:
        return [_record_start(job, ONLY_CELL)]
    if len(groups := _group_by_recipe(job)) > 1:
        return [
            _record_start(replace(job, cells=cells), reason if len(cells) == 1 else None)
            for cells in groups
        ]
    return [_record_start(replace(job, cells=[cell]), reason) for cell in job.cells]


def _take_over_checkpoints(cell: Cell) -> None:
    """Copy the checkpoints of an unfinished run that differs only in `predict`.

    So an edit to `predict`, such as one that fixes its failure, loses no training.
    """
    run = cell.run
    for other in run.siblings():
        if other.weights_code == run.weights_code and other != run and not run.note("attempt"):
            with other.claim(wait=0) as free:
                if free and not other.done and checkpoints.saved_steps(other.work) != {0}:
                    kept = (
                        f"{SNAPSHOTS}/*/[!.]*",
                        "last-*",
                        "resume-*",
                        "attempt.json",
                        "precision.json",
                    )
                    for path in (path for pattern in kept for path in other.work.glob(pattern)):
                        copy = run.work / path.relative_to(other.work)
                        write_with(copy, functools.partial(shutil.copyfile, path))


def _start_afresh(cell: Cell) -> None:
    if checkpoints.saved_steps(cell.run.work) != {0}:
        cell.run.forget_attempt()
    checkpoints.discard(cell.run.work)
    if (note := cell.run.note("shorter")).get("step"):
        cell.run.write_note("shorter", note | {"step": 0, "reason": "it could not resume exactly"})


def _group_by_recipe(job: Job) -> list[list[Cell]]:
    return group_by(job.cells, lambda cell: digest(cell.config | {"seed": None}))


def _progress(writers: Sequence[RunWriter]) -> Callable[[int], None]:
    """Build a step callback that now and then notes the step and the pace, for `status`."""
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
