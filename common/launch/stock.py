"""Running jobs under Hydra's own launchers, such as `basic` and `joblib`."""

import functools
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from hydra.core.utils import JobStatus
from hydra.plugins.launcher import Launcher

from common.errors import DeviceFault, MachineFault, WithheldError, describe
from common.experiment.grid import quoted
from common.launch.devices import (
    Capacity,
    capacity_of,
    find_slots,
    visible_gpus,
    warn_of_unseen_gpus,
)
from common.launch.job import Failures, Job, launched_runs
from common.launch.retirement import WorkingSlots


@dataclass(frozen=True)
class StockLauncher:
    waits: ClassVar[bool] = True

    launcher: Launcher

    def capacity(self, threads: int) -> Capacity:
        return capacity_of(find_slots("auto", threads=threads))

    def started(self, threads: int, cells: int) -> AbstractContextManager[Self]:
        warn_of_unseen_gpus()
        _working_slots.cache_clear()  # a device may have been mended since the last command
        _working_slots()
        return nullcontext(self)

    @property
    def devices(self) -> list[str]:
        return [slot.device for slot in _working_slots().slots]

    def launch(self, jobs: Sequence[Job]) -> Failures:
        overrides = [
            [f"root={quoted(job.options.root)}", f"+job={quoted(str(job.write()))}"] for job in jobs
        ]
        try:
            results = self.launcher.launch(overrides, initial_job_idx=0)
        except Exception as error:
            raise WithheldError(
                f"The launcher stopped: {describe(error)}\nThe same command resumes. "
                "hydra/launcher=node goes on when a worker dies."
            ) from None
        failures: Failures = {}
        for job, result in zip(jobs, results, strict=True):
            if result.status is JobStatus.COMPLETED:
                failures |= result.return_value
            elif isinstance(result._return_value, MachineFault):
                raise result._return_value
            else:
                cause = describe(result._return_value)
                failures |= {cell.name: cause for cell in job.cells if not cell.run.done}
        return failures


@functools.cache
def _working_slots() -> WorkingSlots:
    """Each process keeps its own record, since Hydra's launchers share nothing between jobs."""
    return WorkingSlots(find_slots("auto"))


def run_on_free_slot(path: Path) -> Failures:
    """Run a job. Hydra's launchers assign no device, so on a GPU machine the job leases one."""
    from common.launch.worker import run_job

    if not visible_gpus():
        return run_job(path, "cpu")
    runs, working = launched_runs(path), _working_slots()
    working.raise_if_none_left()
    failures: Failures = {}
    while working.can_place(path):
        for slot in working.slots:
            if working.allows(path, slot) and (lease := slot.lease(runs[0].root)):
                break
        else:
            time.sleep(1)
            continue
        try:
            failures = run_job(path, slot.device)
        except DeviceFault as fault:
            working.retire([slot], str(fault))
            continue
        finally:
            lease.release()
        if len(failures) < len(runs):
            working.finished(path, slot)
            break
        working.failed(path, slot, next(iter(failures.values())))
    working.forget(path)
    working.tell()
    return failures
