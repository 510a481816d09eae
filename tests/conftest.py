import os
from pathlib import Path

os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", OMP_NUM_THREADS="1")

import hypothesis
import pytest

from tests.lab import AdditionLab, Lab, SumsLab, ToyLab

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture
def sums(tmp_path, monkeypatch):
    lab = SumsLab(tmp_path, monkeypatch)
    yield lab
    lab.close()


@pytest.fixture
def addition(tmp_path, monkeypatch):
    lab = AdditionLab(tmp_path, monkeypatch)
    yield lab
    lab.close()


@pytest.fixture
def zoo(tmp_path):
    return Lab(
        tmp_path, f"--config-dir={Path(__file__).parent / 'zoo/conf'}", "experiment=zoo/kinds"
    )


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    from tests.tiny_llama import write_llama

    return write_llama(tmp_path_factory.mktemp("llama"), seed=0, layers=8)


@pytest.fixture
def toy(tmp_path, monkeypatch):
    lab = ToyLab(tmp_path, monkeypatch)
    yield lab
    lab.close()
