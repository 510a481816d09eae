"""Taking the missing cells of some experiments through a launcher, phase by phase."""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Protocol

from common.experiment.cell import Cell
from common.experiment.compose import Experiment
from common.launch.devices import Capacity
from common.launch.display import showing_progress
from common.launch.job import Failures, Job
from common.launch.packs import form_packs, shape_of, worth_compiling
from common.store.runs import State

POLL_SECONDS = 0.5
MAX_LAUNCHES = 5  # of a cell that is found interrupted again and again
Missing = Sequence[tuple[Experiment, Cell]]


class WaitingLauncher(Protocol):
    def launch(self, jobs: Sequence[Job]) -> Failures: ...


class QueueLauncher(Protocol):
    def submit(self, jobs: Sequence[Job], after: Sequence[str]) -> str: ...


def missing_cells(experiments: Sequence[Experiment]) -> Missing:
    """Each cell with no result, once, under the first experiment that has it."""
    found: dict[object, tuple[Experiment, Cell]] = {}
    for experiment in experiments:
        for cell in experiment.cells:
            if cell.result() is None:
                found.setdefault(cell.run, (experiment, cell))
    return list(found.values())


def run_to_end(missing: Missing, launcher: WaitingLauncher, capacity: Capacity) -> Failures:
    """Cells that another launcher holds are waited for, and taken over if it dies."""
    failures: Failures = {}
    for _, cell in missing:
        cell.run.forgive()
    with showing_progress([cell for _, cell in missing]):
        for phase in _phases(missing):
            launches = 0
            while states := _unsettled(phase, failures):
                free = [pair for pair, state in states if state is not State.RUNNING]
                if not free:
                    time.sleep(POLL_SECONDS)
                elif (launches := launches + 1) > MAX_LAUNCHES:
                    failures |= {c.name: "It was interrupted again and again." for _, c in free}
                else:
                    failures |= launcher.launch(_jobs(free, capacity))
    return failures


def _unsettled(phase: Missing, failures: Failures) -> list[tuple[tuple[Experiment, Cell], State]]:
    unsettled: list[tuple[tuple[Experiment, Cell], State]] = []
    for experiment, cell in phase:
        state = cell.run.state()
        if state is State.FAILED:  # perhaps under another launcher
            failures.setdefault(cell.name, cell.run.note("failure").get("cause", "It failed."))
        if state is not State.DONE and cell.name not in failures:
            unsettled.append(((experiment, cell), state))
    return unsettled


def submit_all(
    missing: Missing, launcher: QueueLauncher, capacity: Capacity, queued: dict[str, str]
) -> None:
    after: list[str] = []
    for phase in _phases(missing):
        ours = [(experiment, cell) for experiment, cell in phase if cell.name not in queued]
        ids = {queued[cell.name].partition("_")[0] for _, cell in phase if cell.name in queued}
        if ours:
            jobs = _jobs(ours, capacity)
            array = launcher.submit(jobs, after)
            print(
                f"Submitted Slurm job {array}: {len(ours)} cells in {len(jobs)} tasks.",
                file=sys.stderr,
            )
            ids.add(array)
        after = sorted(ids)


def _phases(missing: Missing) -> Iterator[Missing]:
    for phase in sorted({cell.phase for _, cell in missing}):
        yield [pair for pair in missing if pair[1].phase == phase]


def _jobs(missing: Missing, capacity: Capacity) -> list[Job]:
    """The points of a sweep are experiments of one name, and their cells may share packs."""
    sweeps: dict[object, list[tuple[Experiment, Cell]]] = defaultdict(list)
    for experiment, cell in missing:
        sweeps[experiment.name, experiment.study, experiment.options].append((experiment, cell))
    jobs = []
    for pairs in sweeps.values():
        experiments = [*{id(experiment): experiment for experiment, _ in pairs}.values()]
        name, options = experiments[0].name, experiments[0].options
        grid = [cell for experiment in experiments for cell in experiment.cells]
        shapes = worth_compiling(grid, options.launch, capacity)
        left = [cell for _, cell in pairs]
        phase = [*{cell.name: cell for cell in grid if cell.phase == left[0].phase}.values()]
        for pack in form_packs(phase, left, options.launch, capacity):
            jobs.append(Job(name, options, pack, compiled=shape_of(pack[0]) in shapes))
    return jobs
