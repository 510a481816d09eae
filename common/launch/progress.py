"""A grid's progress. It is read from the store, and so is the same under every launcher."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from common.experiment.cell import Cell
from common.files import read_note
from common.store.runs import State

UNDER_WAY = (State.RUNNING, State.INTERRUPTED)
PACE_SAMPLE = 20  # about this many finished cells are read to estimate the pace


@dataclass(frozen=True)
class Progress:
    counts: Counter[State]
    fraction: float
    seconds_left: float | None  # at the present pace, or for one worker if nothing is running

    def __str__(self) -> str:
        text = ", ".join(f"{self.counts[s]} {s}" for s in reversed(State) if self.counts[s])
        if self.seconds_left:
            text += f"; about {timedelta(seconds=max(1, round(self.seconds_left)))} left"
            text += "" if self.counts[State.RUNNING] else " for one worker"
        return text


def progress(cells: Sequence[Cell], states: Sequence[State]) -> Progress:
    total = left = pace = 0.0
    for cell, state in zip(cells, states, strict=True):
        steps = cell.recipe.trainer.max_steps
        note = cell.run.note("progress") if state in UNDER_WAY else {}
        total += steps
        if state not in (State.DONE, State.FAILED):
            left += steps - note.get("step", 0)
        if state is State.RUNNING:
            pace += note.get("steps_per_second", 0)
    if left and State.RUNNING not in states:
        pace = _past_pace([c for c, s in zip(cells, states, strict=True) if s is State.DONE])
    return Progress(Counter(states), 1 - left / total, left / pace if pace else None)


def _past_pace(done: Sequence[Cell]) -> float:
    """Estimate one worker's steps a second from a sample of the finished cells."""
    cells = done[:: max(1, len(done) // PACE_SAMPLE)]
    manifests = [read_note(cell.run.folder / "manifest.json") for cell in cells]
    trained = [(c, m) for c, m in zip(cells, manifests, strict=True) if m.get("selected_step")]
    seconds = sum(manifest["seconds"] for _, manifest in trained)
    return sum(cell.recipe.trainer.max_steps for cell, _ in trained) / seconds if seconds else 0
