"""The same grid against joblib, with a single-threaded job on each core."""

from collections.abc import Iterator

from benchmarks.grids import grid_beside_plain_jobs
from benchmarks.placebo_grid import GRID, PLAIN
from benchmarks.timing import Result


def measure() -> Iterator[Result]:
    launcher = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=-1")
    yield grid_beside_plain_jobs("placebo_grid_joblib", PLAIN, GRID, launcher=launcher)
