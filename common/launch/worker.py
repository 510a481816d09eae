"""Running one job: claim its cells, train them as a pack, and store each."""

import gc
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch
from torch._dynamo.exc import ShortenTraceback

from common.errors import describe, is_disk_full
from common.experiment.study import load, targets_in
from common.launch import process
from common.launch.attempt import Attempt
from common.launch.job import Failures, Job, launched_runs, read_job
from common.store.provenance import commit, versions
from common.store.runs import Run
from common.tracking.runs import Tracker
from common.training.checkpoints import cohorts
from common.training.engine import train_pack

PROGRESS_SECONDS = 3
CODE_CHANGED = (
    "The code changed after this cell was launched, so it was not run. "
    "Launch again to train it with the new code."
)


def run_job(path: Path, device_name: str) -> Failures:
    """Cells that are done, or claimed by another process, are left alone."""
    device = torch.device(device_name if device_name.startswith("cuda") else "cpu")
    runs = launched_runs(path)
    try:
        job = read_job(path)
        present = [cell.run for cell in job.cells]
        _load_code(job)
        process.reset(job.options.launch.cores, device)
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
        worker.isolate(replace(job, cells=mine))
        return worker.failures


def _load_code(job: Job) -> None:
    """Now, beside its hash: by the end of training the checkout may hold other code."""
    study = job.cells[0].study
    for target in (study.train.target, study.predict.target, *targets_in(job.cells[0].config)):
        load(target)
    commit()
    versions()


def _refuse(runs: Sequence[Run], cause: str, detail: str = "") -> Failures:
    return {run.name: cause for run in runs if run.fail_unless_taken(cause, detail)}


class _Worker:
    def __init__(self, device: torch.device, tracker: Tracker) -> None:
        self.device, self.tracker = device, tracker
        self.failures: Failures = {}
        self.can_compile = True

    def isolate(self, job: Job) -> None:
        """A pack that raises, for want of memory or one member's fault, is split and retried."""
        for start, indices in cohorts([cell.run.work for cell in job.cells]):
            pack = replace(job, cells=[job.cells[index] for index in indices])
            try:
                self._train(pack, start)
                continue
            except ShortenTraceback as error:  # no C++ compiler, no Triton, too old a GPU
                self.can_compile = False
                for cell in pack.cells:
                    cell.run.log(f"not compiled, since: {describe(error)}")
                self.isolate(pack)
                continue
            except Exception as error:
                if not process.is_usable(self.device):
                    raise  # the process is lost, and its launcher starts another
                cause, detail = describe(error), traceback.format_exc()
                hopeless = is_disk_full(error)
            # Only outside the handler does the traceback let go of the pack's memory.
            left = [c for c in pack.cells if not c.run.done and c.name not in self.failures]
            if hopeless or len(pack.cells) == 1:
                for cell in left:
                    cell.run.fail(cause, detail)
                    self.failures[cell.name] = cause
                continue
            for cell in left:
                cell.run.log(f"its pack of {len(pack.cells)} is split after: {cause}")
            gc.collect()
            torch.cuda.empty_cache()
            for half in replace(pack, cells=left).halves():
                self.isolate(half)

    def _train(self, job: Job, start: int) -> None:
        compiled = job.compiled and self.can_compile
        if compiled:
            torch.compiler.reset()  # after eight shapes it would stop compiling
        setting = {
            "device": torch.cuda.get_device_name(self.device)
            if self.device.type == "cuda"
            else "cpu",
            "threads": job.options.launch.cores,
            "compiled": compiled,
            "pack": [cell.name for cell in job.cells],
        }
        with ExitStack() as stack:
            attempts = [
                stack.enter_context(
                    Attempt(cell, setting, self.device, start, self.tracker, self.failures)
                )
                for cell in job.cells
            ]
            members = [attempt.member() for attempt in attempts]
            settings = job.cells[0].recipe.trainer
            train_pack(members, settings, self.device, start, compiled, _progress(attempts))
            for attempt, member in zip(attempts, members, strict=True):
                if not member.failed:
                    attempt.finish(member)


def _progress(attempts: Sequence[Attempt]) -> Callable[[int], None]:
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
            for attempt in attempts:
                attempt.cell.run.write_note("progress", {"step": step, "steps_per_second": pace})
            due = now + max(PROGRESS_SECONDS, 100 * (time.monotonic() - now))

    return on_step
