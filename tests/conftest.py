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


@pytest.fixture(autouse=True)
def _card(request):
    """Skip a test marked `gpu` where there is no card, or else give it a real run's settings."""
    if not (marker := request.node.get_closest_marker("gpu")):
        yield
        return
    import torch

    from common.training.process import prepare_process
    from tests.devices import ON_CPU

    stand_in = ON_CPU and marker.kwargs.get("or_stand_in")
    if not (stand_in or torch.cuda.is_available()):
        pytest.skip("needs a GPU")
    prepare_process(1, torch.device("cpu" if stand_in else "cuda:0"))
    yield
    prepare_process(1, torch.device("cpu"))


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
