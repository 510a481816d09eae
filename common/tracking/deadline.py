"""The only places that wait for W&B's server: the end of a command, and the end of a Slurm task."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from common.tracking.outbox import Outbox


def wait_at_end_of_command(while_runs_arrive: bool) -> None:
    """Wait for one deadline. With `while_runs_arrive`, it starts anew as each run arrives."""
    if (outbox := Outbox.current) is None:
        return
    started, arrived = time.monotonic(), outbox.arrived

    def is_overdue() -> bool:
        nonlocal started, arrived
        if while_runs_arrive and outbox.arrived > arrived:
            started, arrived = time.monotonic(), outbox.arrived
        return time.monotonic() > started + outbox.deadline

    outbox.close(is_overdue)


def wait_at_end_of_task(root: Path) -> None:
    """Wait for what the other tasks have left of the deadline. Slurm ends the sender with the task.

    Each second in which any task waits is marked by a file, so tasks that wait together pay once.
    """
    if (outbox := Outbox.current) is None:
        return

    def is_overdue() -> bool:
        with suppress(OSError):
            folder, second = _waited(root), str(int(time.time()))
            folder.mkdir(parents=True, exist_ok=True)
            if len({second, *os.listdir(folder)}) <= outbox.deadline:
                (folder / second).touch()
                return False
        return True

    outbox.close(is_overdue)


def renew_deadline_of_tasks(root: Path) -> None:
    shutil.rmtree(_waited(root), ignore_errors=True)


def _waited(root: Path) -> Path:
    return root / "wandb" / "waited"
