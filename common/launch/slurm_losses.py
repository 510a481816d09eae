"""Explaining the cells whose Slurm task has left the queue without recording an outcome.

Nothing here needs `sacct`, which many clusters lack: the cause is read from the task's log.
"""

import functools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from common.experiment.cell import Cell
from common.launch.slurm_queue import Tasks
from common.store.runs import State

TAIL_BYTES = 8192
MORE_MEMORY = "Raise hydra.launcher.mem_gb."
# How Slurm reports a kill by the kernel's control groups, and one by its own polling.
OUT_OF_MEMORY = re.compile(r"oom[-_]kill|Out Of Memory|[Ee]xceeded (?:\w+ )?memory limit")
SLURMS_OWN_LINE = re.compile(r"(?:\[[^]]*\] ?)?(?:srun|slurmstepd)\b|submitit ")


@dataclass(frozen=True)
class Loss:
    cause: str
    log: str
    pack_limit: int | None = None  # after a kill for memory, the largest pack to try next


def losses(cells: Sequence[Cell], tasks: Tasks) -> dict[str, Loss]:
    """Map the name of each lost cell to what is known of its end."""
    tail_of = functools.cache(log_tail)

    @functools.cache
    def loss_of(cell: Cell) -> Loss | None:
        note = tasks.ended.get(cell.name)
        if note is None or cell.shown_state() in (State.DONE, State.RUNNING, State.FAILED):
            return None
        if (tail := tail_of(note["log"])) is not None:
            return _read_log(note, tail)
        if cell.parent and not cell.parent.result():
            return inherited_loss(cell.parent)
        return Loss(
            f"Slurm task {note['job']} ended without a log. It was cancelled before it started, "
            f"or the compute nodes cannot write to {cell.root}.",
            note["log"],
        )

    def inherited_loss(parent: Cell) -> Loss | None:
        """Name the failed ancestor. Below one that was only stopped, a cell is merely pending."""
        if parent.state() is State.FAILED:
            loss: Loss | None = Loss(parent.run.note("failure")["cause"], str(parent.run.log_file))
        else:
            loss = loss_of(parent)
        if loss is None or loss.cause.startswith("Not run"):
            return loss
        return Loss(f"Not run, since it descends from {parent.label}, which failed.", loss.log)

    return {cell.name: loss for cell in cells if tasks.ended and (loss := loss_of(cell))}


def log_tail(log: str) -> str | None:
    """Return the end of a log, or None if there is no log."""
    try:
        with open(log, "rb") as file:
            file.seek(max(0, os.path.getsize(log) - TAIL_BYTES))
            return file.read().decode(errors="replace")
    except OSError:
        return None


def _read_log(note: Mapping[str, Any], tail: str) -> Loss:
    task, log, size = f"Slurm task {note['job']}", note["log"], note.get("pack_size", 1)
    if OUT_OF_MEMORY.search(tail):
        remedy = "The same command retries its pack in halves." if size > 1 else MORE_MEMORY
        return Loss(f"{task} was killed for want of memory. {remedy}", log, (size + 1) // 2)
    lines = [line.strip() for line in tail.splitlines() if line.strip()]
    # Slurm's account of a kill is the best cause, and its report of an exit status is the worst.
    kills = [line for line in lines if "CANCELLED AT" in line]
    telling = kills or [line for line in lines if not SLURMS_OWN_LINE.match(line)] or lines
    return Loss(f"{task} died: {telling[-1][:300]}" if telling else f"{task} died silently.", log)
