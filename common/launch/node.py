"""The default launcher: a worker process on each device slot of this machine."""

import json
import os
import selectors
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple

from filelock import BaseFileLock
from pydantic import Field

from common.errors import DeviceFault, MachineFault, UsageError
from common.launch.devices import (
    Capacity,
    Devices,
    Slot,
    capacity_of,
    find_slots,
    warn_of_unseen_gpus,
)
from common.launch.job import Failures, Job
from common.launch.machine import BASE_FILES, allow_open_files
from common.launch.retirement import WorkingSlots
from common.settings import Count, Settings
from common.turns import letting_others_run

LEASE_POLL_SECONDS = 0.2
GRACE_SECONDS = 60  # for a worker to write its checkpoint
FILES_PER_WORKER = 3  # that the launcher holds open: two pipes and a lease


class NodeLauncher(Settings):
    waits: ClassVar[bool] = True

    devices: Devices
    slots_per_device: Annotated[Count, Field(le=256)]

    def slots(self, threads: int) -> list[Slot]:
        if not self.devices:
            raise UsageError("'hydra.launcher.devices' lists no device.")
        return find_slots(self.devices, self.slots_per_device, threads)

    def capacity(self, threads: int) -> Capacity:
        return capacity_of(self.slots(threads))

    @contextmanager
    def started(self, threads: int, cells: int) -> Iterator[_WorkerPool]:
        """Start up to `cells` workers, which import torch while the caller generates the data."""
        if self.devices == "auto":
            warn_of_unseen_gpus()
        slots = self.slots(threads)
        files = BASE_FILES + FILES_PER_WORKER * min(len(slots), cells)
        allow_open_files(files, "Name fewer hydra.launcher.devices")
        workers = [_Worker(slot, threads) for slot in slots]
        try:
            for worker in workers[:cells]:
                worker.start()
            yield _WorkerPool(workers, WorkingSlots(slots))
        finally:
            for worker in workers:
                worker.dismiss()
            for worker in workers:
                worker.wait()


class _WorkerPool(NamedTuple):
    workers: Sequence[_Worker]
    working: WorkingSlots

    @property
    def devices(self) -> list[str]:
        return [slot.device for slot in self.working.slots]

    def launch(self, jobs: Sequence[Job]) -> Failures:
        root, waiting = Path(jobs[0].options.root), deque(jobs)
        failures: Failures = {}
        retried: set[Job] = set()
        failed: dict[Job, Failures | str] = {}  # jobs that another GPU may yet finish
        while waiting or any(worker.job for worker in self.workers):
            self._hand_out(waiting, root)
            for worker in _poll_replies(self.workers):
                job, reply = worker.receive()
                if isinstance(reply, DeviceFault):
                    self.working.retire([worker.slot], str(reply))
                    waiting.appendleft(job)
                elif isinstance(reply, MachineFault):
                    raise reply
                elif isinstance(reply, dict) and len(reply) < len(job.cells):
                    self.working.finished(job, worker.slot)
                    failed.pop(job, None)
                    failures |= reply
                else:
                    cause = reply if isinstance(reply, str) else next(iter(reply.values()))
                    self.working.failed(job, worker.slot, cause)
                    failed[job] = reply
                    waiting.appendleft(job)
            for job in [j for j in failed if j in waiting and not self.working.can_place(j)]:
                waiting.remove(job)
                self.working.forget(job)
                if isinstance(outcome := failed.pop(job), dict):
                    failures |= outcome
                else:
                    waiting.extendleft(_jobs_to_retry(job, outcome, failures, retried))
        self.working.tell()
        return failures

    def _hand_out(self, waiting: deque[Job], root: Path) -> None:
        """Give each idle worker the first job that it may take, and end the retired ones."""
        for worker in self.workers:
            if worker.job:
                continue
            if worker.slot not in self.working.slots:
                worker.wait()
                continue
            job = next((job for job in waiting if self.working.allows(job, worker.slot)), None)
            if job and worker.lease(root):
                waiting.remove(job)
                worker.send(job)


def _jobs_to_retry(job: Job, cause: str, failures: Failures, retried: set[Job]) -> list[Job]:
    """Decide what to run again after a job's worker died.

    A single cell has failed. A pack first resumes whole, which is exact. If it dies again it is
    split, to find the cell at fault or to fit in memory.
    """
    if len(job.cells) > 1 and job not in retried:
        retried.add(job)
        return [job]
    left = [cell for cell in job.cells if not cell.run.done]
    if len(job.cells) > 1:
        return [half for half in replace(job, cells=left).halves() if half.cells]
    failures |= {cell.name: cause for cell in left if cell.run.fail_unless_taken(cause)}
    return []


def _poll_replies(workers: Sequence[_Worker]) -> list[_Worker]:
    """Wait briefly, and return the workers that have replied or died."""
    with letting_others_run(), selectors.DefaultSelector() as selector:
        for worker in workers:
            if worker.job:
                selector.register(worker.replies, selectors.EVENT_READ, worker)
        return [key.data for key, _ in selector.select(LEASE_POLL_SECONDS)]


class _Worker:
    """The launcher's handle on one worker process, which serves many jobs in turn."""

    def __init__(self, slot: Slot, threads: int) -> None:
        self.slot, self.threads = slot, threads
        self.job: Job | None = None
        self.lock: BaseFileLock | None = None
        self.process: subprocess.Popen[bytes] | None = None

    def lease(self, root: Path) -> bool:
        self.lock = self.slot.lease(root)
        return self.lock is not None

    def send(self, job: Job) -> None:
        path = job.write()
        if self.process and self.process.poll() is not None:
            self.wait()
        process = self.process or self.start()
        assert process.stdin is not None
        self.job = job
        with suppress(BrokenPipeError):  # `receive` reports the death
            process.stdin.write(f"{json.dumps(str(path))}\n".encode())

    def receive(self) -> tuple[Job, Failures | MachineFault | str]:
        """Return the job, with its failures, why it was refused, or why the worker died."""
        assert self.job is not None
        job, self.job = self.job, None
        line = self.replies.readline()
        if line.endswith("\n"):
            self._release()
            reply = json.loads(line)
            if "refused" in reply:
                return job, (DeviceFault if reply["by_device"] else MachineFault)(reply["refused"])
            return job, reply["failures"]
        status = self.wait()
        if status == -signal.SIGKILL:
            return job, "The worker was killed by SIGKILL, perhaps for want of memory."
        if status < 0 or status == 128 + signal.SIGTERM:
            return job, f"The worker was killed by {signal.Signals(abs(status) % 128).name}."
        return job, f"The worker exited with status {status}."

    def dismiss(self) -> None:
        """Close the worker's input, which tells it to save and exit."""
        if self.process and self.process.stdin:
            self.process.stdin.close()

    def wait(self) -> int:
        status = 0
        if self.process:
            self.dismiss()
            try:
                status = self.process.wait(GRACE_SECONDS)
            except subprocess.TimeoutExpired, KeyboardInterrupt:  # or a second Ctrl-C
                self.process.kill()
                status = self.process.wait()
            self.replies.close()
            self.process = None
        self._release()
        return status

    def _release(self) -> None:
        if self.lock:
            self.lock.release()
            self.lock = None

    def start(self) -> subprocess.Popen[bytes]:
        reading, writing = os.pipe()
        self.replies = open(reading)  # noqa: SIM115
        pools = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
        # The worker inherits the mask, so Ctrl-C reaches only the launcher, which dismisses it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "common.launch.serve", self.slot.device, str(writing)],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=2,  # standard output is kept for the report
                pass_fds=[writing],
                env=os.environ
                | dict.fromkeys(pools, str(self.threads))
                | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
        finally:
            os.close(writing)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return self.process
