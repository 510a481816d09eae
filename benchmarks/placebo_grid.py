"""The 64 fits of `transfer_placebo/paper`, on development worlds."""

from collections.abc import Iterator

from benchmarks.grids import grid_beside_plain_jobs
from benchmarks.timing import Result


def measure() -> Iterator[Result]:
    grid = ("experiment=transfer_placebo/paper", "data.seed=1")
    yield grid_beside_plain_jobs("placebo_grid", "benchmarks.plain_placebo", grid)
