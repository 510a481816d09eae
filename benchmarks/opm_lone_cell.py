"""A step of the only cell on a machine, against the plain implementation on all of its cores."""

import tempfile
from collections.abc import Callable, Iterator

from joblib import cpu_count

from benchmarks.opm_step import ROUNDS, our_step, plain_step
from benchmarks.steps import CPU
from benchmarks.timing import Result, side_by_side
from common.experiment.generate import ensure_data
from common.experiment.library import experiment
from common.launch.node import NodeLauncher
from common.launch.spare_cores import with_spare_cores
from common.store.data import Dataset
from common.training.process import prepare_process
from opm.recipe import OpmRecipe

CELL = ("experiment=opm/paper", "condition=opm_shared", "seed=0", "data.seed=1")


def measure() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as root:
        declared = experiment(*CELL, f"root={root}").experiments()
        (grid,) = with_spare_cores(declared, NodeLauncher(devices="cpu", slots_per_device=1))
        (cell,), threads = grid.cells, grid.options.launch.cores
        ensure_data(cell)
        recipe, data = cell.recipe, Dataset(cell.data_folder)
        assert isinstance(recipe, OpmRecipe)
        ours, plain = our_step(recipe, data), plain_step(recipe, data)
        yield side_by_side("opm_lone_cell", _on(threads, ours), _on(cpu_count(), plain), ROUNDS)


def _on(threads: int, timed: Callable[[], float]) -> Callable[[], float]:
    def on_threads() -> float:
        prepare_process(threads, CPU)
        return timed()

    return on_threads
