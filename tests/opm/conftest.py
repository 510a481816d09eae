import pytest

from common.experiment.library import experiment
from common.store.data import Dataset, ensure_dataset
from opm.generate import generate
from tests.lab import TINY_OPM

SMALL = (
    *TINY_OPM[1:],
    "data.examples={train:240,validation:96,interpolation:24,recombination:48,renderer:24,structural:24}",
)


def recipe_of(*arguments):
    return (
        experiment("experiment=opm/quick", "seed=3", "data.seed=5", *SMALL, *arguments)
        .cells[0]
        .recipe
    )


@pytest.fixture(scope="session")
def generated():
    return generate(recipe_of().data)


@pytest.fixture
def splits(generated):
    return {name: split.rows.copy() for name, split in generated.splits.items()}


@pytest.fixture(scope="session")
def data(generated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("opm") / "data"
    ensure_dataset(folder, {}, lambda: generated)
    return Dataset(folder)
