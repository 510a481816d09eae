"""Running jobs under Hydra's own launchers, such as `basic` and `joblib`."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from hydra.core.utils import JobStatus
from hydra.plugins.launcher import Launcher

from common.errors import WithheldError, describe
from common.experiment.grid import quoted
from common.launch.devices import Capacity, capacity_of, find_slots, visible_gpus
from common.launch.job import Failures, Job, launched_runs


@dataclass(frozen=True)
class StockLauncher:
    waits: ClassVar[bool] = True

    launcher: Launcher

    def capacity(self, threads: int) -> Capacity:
        return capacity_of(find_slots("auto", threads=threads))

    def started(self, threads: int, cells: int) -> AbstractContextManager[Self]:
        return nullcontext(self)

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
            else:
                cause = describe(result._return_value)
                failures |= {cell.name: cause for cell in job.cells if not cell.run.done}
        return failures


def run_on_free_slot(path: Path) -> Failures:
    """Run a job. Hydra's launchers assign no device, so on a GPU machine the job leases one."""
    from common.launch.worker import run_job

    if not visible_gpus():
        return run_job(path, "cpu")
    root, slots = launched_runs(path)[0].root, find_slots("auto")
    while True:
        for slot in slots:
            if lease := slot.lease(root):
                try:
                    return run_job(path, slot.device)
                finally:
                    lease.release()
        time.sleep(1)
