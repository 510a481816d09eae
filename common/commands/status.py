"""`withheld status`: each cell's state, the time left, and the cause of each failure."""

import itertools
import json
import shutil
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from common.commands.request import Command, Request
from common.errors import WithheldError
from common.experiment.cell import Cell
from common.experiment.compose import Experiment, compose_experiments
from common.experiment.scores import Criterion, run_with_history, scores_of
from common.files import read_note
from common.launch.progress import progress
from common.launch.slurm_losses import Loss, losses
from common.launch.slurm_queue import Tasks, tasks_of
from common.store.runs import State

MARKS = dict(zip(State, ".>~!s#", strict=True))
NAMED_SEEDS = 6  # beyond this, a row shows one mark for each seed


def main(request: Request) -> None:
    command, experiments = request.command, compose_experiments(request.compose, request.arguments)
    cells = [cell for experiment in experiments for cell in experiment.cells]
    tasks = _slurm_tasks(cells)
    lost = losses(cells, tasks)
    if command.as_json:
        entries = [
            _json_entry(cell, experiment, lost)
            | ({"scores": scores_of(run_with_history(cell))} if command.with_scores else {})
            for experiment in experiments
            for cell in experiment.cells
        ]
        print(json.dumps(entries, indent=1))
        return
    sections = [_status_lines(experiment, command, tasks, lost) for experiment in experiments]
    print("\n\n".join("\n".join(lines) for lines in sections))
    if command.with_scores:
        _print_scores(request, experiments)


def _slurm_tasks(cells: Sequence[Cell]) -> Tasks:
    try:
        return tasks_of(cells)
    except WithheldError as error:
        print(f"warning: A Slurm task that died is not shown as failed. {error}", file=sys.stderr)
        return Tasks()


def _print_scores(request: Request, experiments: Sequence[Experiment]) -> None:
    """A table of the finished cells, then the latest validation of each unfinished one."""
    from common.commands.sweep import sweeps
    from common.reporting.terminal import print_table

    for first, sweep in sweeps(request, experiments):
        print_table(first.name, sweep.table())
    lines = []
    for experiment in experiments:
        for cell in experiment.cells:
            if not (run := run_with_history(cell)).done and (scores := scores_of(run)):
                criterion = Criterion.of(experiment.study, scores)
                score = f", {criterion.column} {scores[criterion.column]:.4g}" if criterion else ""
                lines.append(f"  {cell.label} ({cell.state()}): step {scores['step']:,.0f}{score}")
    if lines:
        print("\n".join(["", "Unfinished, at the last validation:", *lines]))


def _json_entry(cell: Cell, experiment: Experiment, lost: Mapping[str, Loss]) -> dict[str, Any]:
    state, run, data = cell.shown_state(), cell.run, cell.data_folder
    if loss := lost.get(cell.name):
        state = State.FAILED
    if state is State.STALE or (state is State.DONE and cell.accept_stale and not run.done):
        run = (cell.versions() or run.versions())[0]
        if record := read_note(run.folder / "manifest.json"):
            data = cell.root / record["data"]["folder"]
    entry: dict[str, Any] = {
        "cell": {**cell.axes, **experiment.swept},
        "state": state,
        "dir": str(run.folder),
        "data": str(data),
    }
    if loss:
        entry |= {"cause": loss.cause, "log": loss.log}
    elif state is State.FAILED:
        entry |= {"cause": run.note("failure").get("cause"), "log": str(run.log_file)}
    return entry


def _status_lines(
    experiment: Experiment, command: Command, tasks: Tasks, lost: Mapping[str, Loss]
) -> list[str]:
    cells = experiment.cells
    states = [State.FAILED if cell.name in lost else cell.shown_state() for cell in cells]
    title = f"{experiment.name} {experiment.brief_overrides}".strip()
    lines = [f"{title}: {progress(cells, states)}", "", *_grid_lines(cells, states)]
    by_state = defaultdict(list)
    for cell, state in zip(cells, states, strict=True):
        by_state[state].append(cell)
    if running := by_state[State.RUNNING]:
        lines.append("")
        for cell in running[:8]:
            step = cell.run.note("progress").get("step", 0)
            lines += [f"{cell.label}: step {step:,} of {cell.recipe.trainer.max_steps:,}"]
            lines += [f"  log: {cell.run.log_file}"]
    idle = (State.PENDING, State.STALE, State.INTERRUPTED)
    if waiting := [cell for state in idle for cell in by_state[state] if cell.name in tasks.queued]:
        lines += ["", f"{len(waiting)} cells are waiting in Slurm's queue."]
    stopped = [*by_state[State.INTERRUPTED], *by_state[State.FAILED]]
    logs = [cell.run.note("slurm").get("log") for cell in stopped if cell.name not in lost]
    if logs := [*filter(None, dict.fromkeys(logs))]:
        lines += ["", "The logs of Slurm's tasks:", *(f"  {log}" for log in logs[:8])]
    if failed := by_state[State.FAILED]:
        causes = [(cell, cell.run.note("failure").get("cause", "")) for cell in failed]
        lines += ["", *failure_lines(causes, command, lost)]
    elif not running and len(by_state[State.DONE]) + len(waiting) < len(cells):
        lines += ["", f"To train the rest: {command.with_verb('run')}"]
    return lines


def _grid_lines(cells: Sequence[Cell], states: Sequence[State]) -> list[str]:
    rows: dict[str, dict[int, State]] = defaultdict(dict)
    for cell, state in zip(cells, states, strict=True):
        others = [f"{k}={v}" for k, v in cell.axes.items() if k not in ("condition", "seed")]
        rows[" ".join([cell.recipe.condition, *others])][cell.recipe.seed] = state
    seeds = list(dict.fromkeys(itertools.chain(*rows.values())))
    width = max(map(len, [*rows, "seed"])) + 2
    if len(seeds) <= NAMED_SEEDS:
        column = max(len(str(value)) for value in (*seeds, *states)) + 2
        table: dict[str, Any] = {"seed": dict(zip(seeds, seeds, strict=True)), **rows}
        return [
            (f"{name:<{width}}" + "".join(f"{row.get(s, ''):<{column}}" for s in seeds)).rstrip()
            for name, row in table.items()
        ]
    room = max(20, shutil.get_terminal_size().columns - width)
    lines = []
    for name, row in rows.items():
        marks = "".join(MARKS[state] for state in row.values())
        for start in range(0, len(marks), room):
            lines.append(f"{'' if start else name:<{width}}{marks[start : start + room]}")
    return [
        *lines,
        "",
        "One mark for each seed:  " + "  ".join(f"{m} {s}" for s, m in MARKS.items()),
    ]


def failure_lines(
    failed: Sequence[tuple[Cell, str]], command: Command, lost: Mapping[str, Loss] | None = None
) -> list[str]:
    lines = []
    for cell, cause in failed:
        loss = (lost or {}).get(cell.name) or Loss(cause, str(cell.run.log_file))
        lines += [f"{cell.label}: {loss.cause}", f"  log: {loss.log}"]
    return [*lines, f"To retry: {command.with_verb('paper' if command.verb == 'paper' else 'run')}"]
