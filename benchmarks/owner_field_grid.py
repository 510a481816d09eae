"""The 42 forks of `owner_field/paper`, on development owners. Foundations are not timed."""

from collections.abc import Iterator

from benchmarks.grids import grid_beside_plain_jobs
from benchmarks.timing import Result


def measure() -> Iterator[Result]:
    grid = ("experiment=owner_field/paper", "data.seed=1")
    parents = (*grid, "condition=symbolic", "coverage=1", "seed=0", "trainer.max_steps=1")
    yield grid_beside_plain_jobs("owner_field_grid", "benchmarks.plain_owner_field", grid, parents)
