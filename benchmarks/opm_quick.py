"""All of `opm/quick`, on development data, against tuned plain jobs under joblib."""

from collections.abc import Iterator

from benchmarks.grids import JOBLIB, grid_beside, plain_jobs
from benchmarks.timing import Result

GRID = ("experiment=opm/quick", "data.seed=1")


def measure() -> Iterator[Result]:
    yield grid_beside("opm_quick", plain_jobs("benchmarks.plain_opm_job", JOBLIB), GRID)
