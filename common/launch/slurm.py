"""Submitting to Slurm through submitit: job arrays for each phase, with a task for each pack."""

import os
import re
import shlex
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import submitit
from pydantic import Field, field_validator
from submitit.core.utils import FailedJobError

from common.errors import UsageError, WithheldError
from common.experiment.options import MEMORY_GB
from common.launch.devices import Capacity
from common.launch.job import Job
from common.launch.slurm_environment import submitting_environment
from common.launch.slurm_queue import Cluster, ask_slurm
from common.launch.slurm_task import restart_loop, run_task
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
    mem_gb: Count | Literal["auto"] | None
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
        self, root: Path, name: str, memory_gb: int = MEMORY_GB
    ) -> Iterator[submitit.SlurmExecutor]:
        """Yield an executor with these settings, whose logs go under `root`.

        Submit within the block. The tasks then inherit nothing from an allocation that this process
        runs in, and import what it imports, whatever their working folder holds. `memory_gb`
        is what `mem_gb: auto` asks for.
        """
        python = shlex.join([sys.executable, "-P"])
        executor = submitit.SlurmExecutor(root / "slurm" / "%j", python=python)
        parameters = self._parameters(name, memory_gb)
        executor.update_parameters(**parameters)
        try:
            with submitting_environment([*parameters, *parameters["additional_parameters"]]):
                yield executor
        except FailedJobError as error:
            raise WithheldError(f"Slurm refused the job: {str(error).strip()}") from None

    def submit(self, jobs: Sequence[Job], queued: Mapping[str, str]) -> dict[str, str]:
        """Queue the jobs of one experiment and phase, and return each cell's task id by its name.

        `queued` gives the same for the cells that are in the queue already, such as their parents.
        """
        cluster, submitted = Cluster.ask(), dict[str, str]()
        starts = range(0, len(jobs), cluster.largest_array)
        for start in starts:
            array = jobs[start : start + cluster.largest_array]
            parallelism = max(1, self.array_parallelism // len(starts))
            tasks = self._submit_array(array, queued, parallelism)
            for job, task in zip(array, tasks, strict=True):
                note = {
                    "job": task.job_id,
                    "log": str(task.paths.stdout),
                    "cluster": self.additional_parameters.get("clusters", cluster.name),
                    "user": os.getuid(),
                    "pack_size": len(job.cells),
                }
                for cell in job.cells:
                    submitted[cell.name] = task.job_id
                    if not cell.run.done:
                        cell.run.write_note("slurm", note | cell.origin())
            _tie_to_parents(array, [task.job_id for task in tasks], queued)
            print(
                f"Submitted Slurm job {_array_of(tasks[0].job_id)}: "
                f"{sum(len(job.cells) for job in array)} cells in {len(array)} tasks.",
                file=sys.stderr,
            )
        return submitted

    def _submit_array(
        self, jobs: Sequence[Job], queued: Mapping[str, str], parallelism: int
    ) -> list[submitit.Job[None]]:
        """Queue one array, to start when the arrays that hold its cells' parents have ended."""
        first, root = jobs[0], Path(jobs[0].options.root)
        parents = {task for job in jobs for task in _parent_tasks(job, queued) if task}
        after = [f"afterany:{array}" for array in sorted(set(map(_array_of, parents)))]
        before_task, after_task = restart_loop(root)
        # The study's downloads are in the cache by now, and the node may have no internet.
        offline = ["export HF_HUB_OFFLINE=1"] if first.cells[0].study.fetch else []
        with self.executor(root, first.experiment, first.options.launch.memory_gb) as executor:
            options = dict(executor.parameters["additional_parameters"])
            if dependency := ",".join(filter(None, [*after, options.get("dependency")])):
                options |= {"dependency": dependency, "kill-on-invalid-dep": "yes"}
            executor.update_parameters(
                array_parallelism=parallelism,
                additional_parameters=options,
                setup=[*offline, *executor.parameters["setup"], *before_task],
                teardown=after_task,
            )
            for cell in (cell for job in jobs for cell in job.cells):
                cell.run.clear_failure()
            with executor.batch():
                return [
                    executor.submit(run_task, job.write(), self.cuda, self.max_requeues)
                    for job in jobs
                ]

    def _parameters(self, name: str, memory_gb: int) -> dict[str, Any]:
        mem_gb = self.mem_gb
        if mem_gb == "auto":  # Slurm refuses --mem beside --mem-per-cpu or --mem-per-gpu
            given = any(re.match("mem($|[-_]per)", key) for key in self.additional_parameters)
            mem_gb = None if given else memory_gb
        import_path = os.pathsep.join(map(os.path.abspath, sys.path))
        passed_through = ("partition", "account", "qos", "constraint", "gres", "cpus_per_task")
        parameters = {key: getattr(self, key) for key in passed_through} | {
            "job_name": name.replace("/", "-"),
            "time": self.timeout_min,
            "mem": mem_gb and f"{mem_gb}G",
            "gpus_per_node": None if self.gres else self.gpus_per_node or None,
            "array_parallelism": self.array_parallelism,
            "signal_delay_s": self.signal_delay_s,
            "setup": [f"export PYTHONPATH={shlex.quote(import_path)}", *self.setup],
            # In Slurm 22.05 a step does not inherit its job's CPUs, and some sites export nothing.
            "srun_args": [f"--cpus-per-task={self.cpus_per_task}", "--export=ALL"],
            "stderr_to_stdout": True,
            "additional_parameters": {"requeue": True, **self.additional_parameters},
        }
        return {key: value for key, value in parameters.items() if value is not None}


def _array_of(task: str) -> str:
    return task.partition("_")[0]


def _parent_tasks(job: Job, queued: Mapping[str, str]) -> set[str | None]:
    """Return the tasks that train the job's parents, with None for a cell that waits for none."""
    return {queued.get(cell.parent.name) if cell.parent else None for cell in job.cells}


def _tie_to_parents(jobs: Sequence[Job], tasks: Sequence[str], queued: Mapping[str, str]) -> None:
    """Let each task whose parents all train in one other task depend on that task's success.

    It then starts as soon as it can, and Slurm cancels it and its own descendants if that task
    fails. `sbatch` can give an array only one dependency, so this is a later update.
    """
    children = defaultdict(list)
    for job, task in zip(jobs, tasks, strict=True):
        parent, *others = _parent_tasks(job, queued)
        if parent and not others:
            children[parent].append(task)
    for parent, tied in children.items():
        with suppress(WithheldError):  # they have started, or the site forbids updates
            ask_slurm(
                "scontrol", "update", f"JobId={','.join(tied)}", f"Dependency=afterok:{parent}"
            )
