"""The 64 fits of `transfer_placebo/paper`, on development worlds, against the basic launcher."""

from collections.abc import Iterator

from benchmarks.grids import grid_beside, plain_jobs
from benchmarks.timing import Result

PLAIN, GRID = "benchmarks.plain_placebo", ("experiment=transfer_placebo/paper", "data.seed=1")


def measure() -> Iterator[Result]:
    yield grid_beside("placebo_grid", plain_jobs(PLAIN), GRID)
