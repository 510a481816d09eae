"""The same forks against joblib, with a single-threaded job on each core."""

from collections.abc import Iterator

from benchmarks.grids import JOBLIB, grid_beside, plain_jobs
from benchmarks.owner_field_grid import GRID, PARENTS, PLAIN
from benchmarks.timing import Result


def measure() -> Iterator[Result]:
    yield grid_beside("owner_field_grid_joblib", plain_jobs(PLAIN, JOBLIB), GRID, PARENTS)
