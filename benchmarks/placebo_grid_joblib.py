"""The same grid against joblib, with a single-threaded job on each core."""

from collections.abc import Iterator

from benchmarks.grids import JOBLIB, grid_beside, plain_jobs
from benchmarks.placebo_grid import GRID, PLAIN
from benchmarks.timing import Result


def measure() -> Iterator[Result]:
    yield grid_beside("placebo_grid_joblib", plain_jobs(PLAIN, JOBLIB), GRID)
