"""The 42 forks of `owner_field/paper`, on development owners. Foundations are not timed."""

from collections.abc import Iterator

from benchmarks.grids import grid_beside, plain_jobs
from benchmarks.timing import Result

PLAIN, GRID = "benchmarks.plain_owner_field", ("experiment=owner_field/paper", "data.seed=1")
PARENTS = (*GRID, "condition=symbolic", "coverage=1", "seed=0", "trainer.max_steps=1")


def measure() -> Iterator[Result]:
    yield grid_beside("owner_field_grid", plain_jobs(PLAIN), GRID, PARENTS)
