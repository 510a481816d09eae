"""Slurm through submitit: a job array for each phase, whose tasks save and requeue themselves."""

import getpass
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NoReturn

import submitit
from pydantic import Field, field_validator
from submitit.core.utils import FailedJobError

from common.errors import Interrupted, UsageError, WithheldError, describe
from common.experiment.cell import Cell
from common.launch.devices import Capacity
from common.launch.job import Job, launched_runs
from common.launch.slurm_environment import submitting_environment
from common.settings import ONE_DEVICE, Count, Settings, Text


class SlurmLauncher(Settings):
    waits: ClassVar[bool] = False

    partition: Text | None
    account: Text | None
    qos: Text | None
    constraint: Text | None
    timeout_min: Count
    gpus_per_node: Literal[0, 1]
    gres: str | None
    cpus_per_task: Count
    mem_gb: Count | None
    array_parallelism: Count
    signal_delay_s: Count
    max_requeues: Annotated[int, Field(ge=0)]
    setup: tuple[str, ...]
    additional_parameters: dict[str, Any]

    @field_validator("gpus_per_node", "gres", mode="before")
    @classmethod
    def _one_device(cls, value: Any) -> Any:
        count = re.fullmatch(r"(?:gpu(?::[^:,]+)?:)?(\d+)", str(value))
        if count and int(count[1]) > 1:
            raise ValueError(f"{ONE_DEVICE}, and under Slurm each task has its own")
        return value

    @property
    def cuda(self) -> bool:
        return bool(self.gpus_per_node or self.gres)

    def capacity(self, threads: int) -> Capacity:
        if shutil.which("sbatch") is None:
            raise UsageError("hydra/launcher=slurm needs `sbatch`, which is not on the PATH.")
        if self.signal_delay_s >= 60 * self.timeout_min:
            raise UsageError(
                f"hydra.launcher.signal_delay_s={self.signal_delay_s} leaves no time within "
                f"hydra.launcher.timeout_min={self.timeout_min}. Lower it, or raise the limit."
            )
        return Capacity(self.cuda, slots=1)  # so packs are full; the queue holds any number

    @contextmanager
    def executor(
        self, root: Path, name: str, after: Sequence[str] = ()
    ) -> Iterator[submitit.SlurmExecutor]:
        """Yield an executor with these settings, whose logs go under `root`.

        Submit within the block. The tasks then inherit nothing from an allocation that this process
        runs in, and import what it imports, whatever their working folder holds.
        """
        python = shlex.join([sys.executable, "-P"])
        executor = submitit.SlurmExecutor(root / "slurm" / "%j", python=python)
        parameters = self._parameters(name, after)
        executor.update_parameters(**parameters)
        try:
            with submitting_environment([*parameters, *parameters["additional_parameters"]]):
                yield executor
        except FailedJobError as error:
            raise WithheldError(f"Slurm refused the job: {str(error).strip()}") from None

    def submit(self, jobs: Sequence[Job], after: Sequence[str]) -> str:
        """Queue one array, to start when the Slurm jobs `after` have ended. Returns its id."""
        root = Path(jobs[0].options.root)
        with self.executor(root, jobs[0].experiment, after) as executor, executor.batch():
            tasks = [
                executor.submit(run_task, job.write(), self.cuda, self.max_requeues) for job in jobs
            ]
        for job, task in zip(jobs, tasks, strict=True):
            for cell in job.cells:
                cell.run.clear_failure()
                note = {"job": task.job_id, "log": str(task.paths.stdout), **cell.origin()}
                cell.run.write_note("slurm", note)
        return str(tasks[0].job_id).partition("_")[0]

    def _parameters(self, name: str, after: Sequence[str]) -> dict[str, Any]:
        import_path = os.pathsep.join(map(os.path.abspath, sys.path))
        passed_through = ("partition", "account", "qos", "constraint", "gres", "cpus_per_task")
        parameters = {key: getattr(self, key) for key in passed_through} | {
            "job_name": name.replace("/", "-"),
            "time": self.timeout_min,
            "mem": self.mem_gb and f"{self.mem_gb}G",
            "gpus_per_node": None if self.gres else self.gpus_per_node or None,
            "array_parallelism": self.array_parallelism,
            "signal_delay_s": self.signal_delay_s,
            "dependency": f"afterany:{':'.join(after)}" if after else None,
            "setup": [f"export PYTHONPATH={shlex.quote(import_path)}", *self.setup],
            # In Slurm 22.05 a step does not inherit its job's CPUs, and some sites export nothing.
            "srun_args": [f"--cpus-per-task={self.cpus_per_task}", "--export=ALL"],
            "stderr_to_stdout": True,
            "additional_parameters": {"requeue": True, **self.additional_parameters},
        }
        return {key: value for key, value in parameters.items() if value is not None}


def queued_jobs(cells: Sequence[Cell]) -> dict[str, str]:
    """Map the name of each cell that is still waiting or running in Slurm to its job id."""
    jobs = {cell.name: note["job"] for cell in cells if (note := cell.run.note("slurm"))}
    if not jobs:
        return {}
    command = ["squeue", "--noheader", "--array", "--format=%i", f"--user={getpass.getuser()}"]
    listing = subprocess.run(command, capture_output=True, text=True, check=False)
    if listing.returncode:
        raise WithheldError(f"Cannot see what is already queued: {listing.stderr.strip()}")
    live = set(listing.stdout.split())
    return {name: job for name, job in jobs.items() if job in live}


def run_task(path: Path, cuda: bool, max_requeues: int) -> None:
    """Run one task of an array. It takes both signals over from submitit, so that it saves first.

    USR2 warns of the time limit: save, then requeue. TERM is a preemption, after which Slurm itself
    requeues, or a `scancel`: save, then exit.
    """
    out_of_time = False

    def stop(number: int, _frame: object) -> NoReturn:
        raise Interrupted(number)

    def on_time_warning(*_: object) -> None:
        nonlocal out_of_time
        out_of_time = True
        signal.raise_signal(signal.SIGTERM)

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGUSR2, on_time_warning)
    try:
        from common.launch.worker import run_job

        failures = run_job(path, "cuda:0" if cuda else "cpu")
    except Interrupted:
        if out_of_time and int(os.environ.get("SLURM_RESTART_COUNT", "0")) < max_requeues:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # which the requeue itself sends
            subprocess.run(["scontrol", "requeue", submitit.JobEnvironment().job_id], check=True)
        raise
    except Exception as error:
        for run in launched_runs(path):
            run.fail_unless_taken(describe(error), traceback.format_exc())
        raise
    if failures:
        sys.exit("\n".join(f"{name}: {cause}" for name, cause in failures.items()))
