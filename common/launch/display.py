"""The progress of a launch: one live bar on a terminal, and plain lines anywhere else."""

import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import rich.console
import rich.progress

from common.experiment.cell import Cell
from common.launch.progress import progress
from common.store.runs import State

PLAIN_SECONDS = 20


@contextmanager
def showing_progress(cells: Sequence[Cell]) -> Iterator[None]:
    stop = threading.Event()
    thread = threading.Thread(target=_show, args=(cells, stop), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _show(cells: Sequence[Cell], stop: threading.Event) -> None:
    live = sys.stderr.isatty()
    bar = rich.progress.Progress(
        rich.progress.BarColumn(bar_width=20),
        rich.progress.TaskProgressColumn(),
        rich.progress.TextColumn("{task.description}"),
        console=rich.console.Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task("", total=1)
    states = [State.PENDING] * len(cells)
    if live:
        bar.start()
    pause = 0.2 if live else PLAIN_SECONDS
    while not stop.wait(pause):
        started = time.monotonic()
        states = [
            s if s is State.DONE else c.run.state() for c, s in zip(cells, states, strict=True)
        ]
        current = progress(cells, states)
        if live:
            bar.update(task, completed=current.fraction, description=str(current), refresh=True)
        else:
            print(f"{current.fraction:4.0%}  {current}", file=sys.stderr, flush=True)
        pause = max(1 if live else PLAIN_SECONDS, 50 * (time.monotonic() - started))
    if live:
        bar.stop()
