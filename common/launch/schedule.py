"""Taking the missing cells of some experiments through a launcher, phase by phase."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol

from common.experiment.cell import Cell
from common.experiment.compose import Experiment
from common.grouping import group_by
from common.launch.devices import Capacity
from common.launch.display import showing_progress
from common.launch.job import Failures, Job
from common.launch.packs import form_packs, shape_of, worth_compiling
from common.launch.slurm_losses import losses
from common.launch.slurm_queue import Tasks, set_released
from common.store.runs import State

POLL_SECONDS = 0.5
MAX_LAUNCHES = 5  # after which a cell that keeps being interrupted counts as failed
Missing = Sequence[tuple[Experiment, Cell]]


class WaitingLauncher(Protocol):
    def launch(self, jobs: Sequence[Job]) -> Failures: ...


class QueueLauncher(Protocol):
    def submit(self, jobs: Sequence[Job], queued: Mapping[str, str]) -> dict[str, str]: ...


def missing_cells(experiments: Sequence[Experiment]) -> Missing:
    """List each cell that has no result once, with the first experiment that has it."""
    missing: dict[object, tuple[Experiment, Cell]] = {}
    for experiment in experiments:
        for cell in experiment.cells:
            if cell.result() is None:
                missing.setdefault(cell.run, (experiment, cell))
    return list(missing.values())


def run_to_end(missing: Missing, launcher: WaitingLauncher, capacity: Capacity) -> Failures:
    """Launch until every cell is done or has failed.

    A cell that another launcher holds is waited for, and taken over if that launcher dies.
    """
    failures: Failures = {}
    for _, cell in missing:
        cell.run.clear_failure()
    set_released((cell.run for _, cell in missing), True)
    with showing_progress([cell for _, cell in missing]):
        for phase in _split_by_phase(missing):
            launches = 0
            while states := _unfinished(phase, failures):
                free = [pair for pair, state in states if state is not State.RUNNING]
                if not free:
                    time.sleep(POLL_SECONDS)
                elif (launches := launches + 1) > MAX_LAUNCHES:
                    failures |= {c.name: "It was interrupted again and again." for _, c in free}
                else:
                    failures |= launcher.launch(_build_jobs(free, capacity))
    return failures


def _unfinished(phase: Missing, failures: Failures) -> list[tuple[tuple[Experiment, Cell], State]]:
    """List the cells that are neither done nor failed, and add new failures to `failures`."""
    unfinished: list[tuple[tuple[Experiment, Cell], State]] = []
    for experiment, cell in phase:
        state = cell.run.state()
        if state is State.FAILED:  # perhaps under another launcher
            failures.setdefault(cell.name, cell.run.note("failure").get("cause", "It failed."))
        if state is not State.DONE and cell.name not in failures:
            unfinished.append(((experiment, cell), state))
    return unfinished


def submit_all(missing: Missing, launcher: QueueLauncher, capacity: Capacity, tasks: Tasks) -> None:
    """Queue the cells that are not in the queue yet, phase by phase."""
    queued = dict(tasks.queued)
    unqueued = [(experiment, cell) for experiment, cell in missing if cell.name not in queued]
    lost = losses([cell for _, cell in unqueued], tasks)
    limits = {name: loss.pack_limit for name, loss in lost.items() if loss.pack_limit}
    _fetch([cell for _, cell in unqueued])
    for phase in _split_by_phase(unqueued):
        jobs = [job for whole in _build_jobs(phase, capacity) for job in _within(whole, limits)]
        for alike in group_by(jobs, lambda job: (job.experiment, job.options)):
            queued |= launcher.submit(alike, queued)


def _fetch(cells: Sequence[Cell]) -> None:
    """Download here what the cells will read, since compute nodes often have no internet."""
    for cell in cells:
        if cell.study.fetch:
            cell.study.fetch.load()(cell.recipe)


def _within(job: Job, limits: Mapping[str, int]) -> list[Job]:
    """Halve a job until it is no larger than the limit of any of its cells."""
    if all(len(job.cells) <= limits.get(cell.name, len(job.cells)) for cell in job.cells):
        return [job]
    return [smaller for half in job.halves() for smaller in _within(half, limits)]


def _split_by_phase(missing: Missing) -> Iterator[Missing]:
    for phase in sorted({cell.phase for _, cell in missing}):
        yield [pair for pair in missing if pair[1].phase == phase]


def _build_jobs(missing: Missing, capacity: Capacity) -> list[Job]:
    """Make a job of each pack. The experiments of one sweep have one name, and may share packs."""
    jobs = []
    for pairs in group_by(missing, lambda pair: (pair[0].name, pair[0].study, pair[0].options)):
        experiments = [*{id(experiment): experiment for experiment, _ in pairs}.values()]
        name, options = experiments[0].name, experiments[0].options
        grid = [cell for experiment in experiments for cell in experiment.cells]
        shapes = worth_compiling(grid, options.launch, capacity)
        left = [cell for _, cell in pairs]
        phase = [*{cell.name: cell for cell in grid if cell.phase == left[0].phase}.values()]
        for pack in form_packs(phase, left, options.launch, capacity):
            jobs.append(Job(name, options, pack, compiled=shape_of(pack[0]) in shapes))
    return jobs
