"""Asking Slurm about its limits and its queue. `status` uses this, so it imports nothing heavy."""

import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from common.errors import WithheldError
from common.experiment.cell import Cell
from common.store.runs import Run

ANSWER_SECONDS = 30


def ask_slurm(*command: str) -> str:
    """Run one of Slurm's commands, and return its output."""
    # A user's SQUEUE_PARTITION or SQUEUE_STATES would hide jobs.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    try:
        answer = subprocess.run(
            command, capture_output=True, text=True, env=environment, timeout=ANSWER_SECONDS
        )
    except FileNotFoundError:
        raise WithheldError(f"Slurm's `{command[0]}` is not on the PATH.") from None
    except subprocess.TimeoutExpired:
        raise WithheldError(f"Slurm's `{command[0]}` did not answer. Try again later.") from None
    if answer.returncode:
        cause = answer.stderr.strip().rpartition("\n")[2]
        raise WithheldError(f"Slurm's `{command[0]}` failed: {cause}")
    return answer.stdout


@dataclass(frozen=True)
class Cluster:
    name: str
    largest_array: int

    @classmethod
    def ask(cls) -> Cluster:
        config = ask_slurm("scontrol", "show", "config")
        name = re.search(r"^ClusterName\s*=\s*(\S+)", config, re.MULTILINE)
        limits = re.findall(r"\b(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)", config)
        # A limit of 0 forbids arrays, and a single task is submitted as a plain job.
        return cls(name[1] if name else "", max(1, min(map(int, limits), default=1000)))


@dataclass(frozen=True)
class Tasks:
    """The Slurm tasks that some unfinished cells were last given to, by the name of the cell."""

    queued: dict[str, str] = field(default_factory=dict)  # the id of a waiting or running task
    ended: dict[str, dict[str, Any]] = field(default_factory=dict)  # the note of the submission


def tasks_of(cells: Sequence[Cell]) -> Tasks:
    """Look the cells up with one call of `squeue`, or with none if none was ever submitted.

    Read the cells' states after this call, so that a task which has just finished is not thought
    to have died. Cells that were submitted to another cluster are left out.
    """
    roots = {root for root in {cell.root for cell in cells} if (root / "slurm").exists()}
    unfinished = (cell for cell in cells if cell.root in roots and not cell.run.done)
    notes = {cell.name: note for cell in unfinished if (note := cell.run.note("slurm"))}
    tasks = Tasks()
    if not notes:
        return tasks
    cluster = Cluster.ask().name
    notes = {name: note for name, note in notes.items() if note.get("cluster", cluster) == cluster}
    users = ",".join({str(os.getuid()), *(str(n.get("user", os.getuid())) for n in notes.values())})
    listing = ask_slurm("squeue", "--noheader", "--all", "--array", "--format=%i", "--user", users)
    live = set(listing.split())
    for name, note in notes.items():
        if note["job"] in live:
            tasks.queued[name] = note["job"]
        elif not note.get("released"):
            tasks.ended[name] = note
    return tasks


def set_released(runs: Iterable[Run], released: bool) -> None:
    """Record whether a task may leave these runs unfinished without that being a failure.

    It may if it was asked to stop, or if another launcher has taken the runs over.
    """
    for run in runs:
        if (note := run.note("slurm")) and note.get("released", False) != released:
            run.write_note("slurm", note | {"released": released})
