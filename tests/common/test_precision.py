"""bf16 on a device without it: what runs, under which name, and who is told."""

import json
from types import SimpleNamespace

import pytest
import torch
from torch._dynamo.exc import SkipFrame

from common.experiment.composer import CONFIGS
from common.experiment.library import experiment
from common.launch import precision
from common.settings import with_fp32
from common.training import bf16
from common.training.compiling import why_not_compilable
from tests.lab import IN_PROCESS

BF16, FALLBACK = ("seed=0", "trainer.precision=bf16"), "launch.fp32_fallback=true"
SHORT = ("trainer.max_steps=4", "trainer.validate_every=2")
RELEASED = {
    "opm/paper_pair": "domain_generalist-seed1101-3c89be349227",
    "peer_experts/quick": "preserved_interpreter-seed0-28bfea4034f3",
    "peer_experts/paper": "preserved_interpreter-seed0-4b3ff2e2618f",
    "peer_experts/improved": "guided_interpreter-seed0-727af8e02056",
}


@pytest.fixture
def device(monkeypatch):
    state = SimpleNamespace(has_bf16=False)
    monkeypatch.setattr(precision, "has_native_bf16", lambda _: state.has_bf16)
    return state


def weights(toy, *line):
    return toy.manifests(*line)[0]["files"]["weights.safetensors"]


@pytest.mark.slow
def test_the_fallback_trains_in_fp32_under_the_same_name_and_says_so(toy, device):
    folders = toy.folders(*BF16, *SHORT)
    outcome = toy("run", IN_PROCESS, *BF16, *SHORT, FALLBACK, "--json")
    assert "warning: There is no bf16 on cpu, so cells that start there train in" in outcome.err
    report, (manifest,) = json.loads(outcome.out), toy.manifests(*BF16, *SHORT)
    assert manifest["precision"] == report["provenance"]["Precision"] == "32-true"
    assert manifest["config"]["trainer"]["precision"] == "bf16-mixed"
    assert "1 of its 1 runs were in fp32 where it asks for bf16" in report["standing"]
    device.has_bf16 = True
    assert toy.folders(*BF16, *SHORT) == folders
    toy.train("seed=0", *SHORT)
    assert weights(toy, *BF16, *SHORT) == weights(toy, "seed=0", *SHORT)


def test_who_asks_for_bf16_gets_it_and_is_told_that_it_is_emulated(toy, device):
    outcome = toy("run", IN_PROCESS, *BF16, *SHORT, "--json")
    assert "so it is emulated there, which is slow" in outcome.err
    assert json.loads(outcome.out)["provenance"]["Precision"] == "bf16-mixed"
    toy.train("seed=0", *SHORT)
    assert weights(toy, *BF16, *SHORT) != weights(toy, "seed=0", *SHORT)


def test_a_plan_in_bf16_keeps_its_standing_in_fp32_and_in_an_older_store(toy, device):
    toy.edit("conf/experiment/toy/circle.yaml", "max_steps: 50", "precision: bf16, max_steps: 2")
    report = toy.train(FALLBACK)
    assert report["confirmatory"]
    assert report["provenance"]["Plan"] == toy.grid().experiments()[0].identity
    run = toy.grid().cells[0].run
    del run.manifest["precision"]  # as the first release wrote it, which never fell back
    assert run.precision == "bf16-mixed"


@pytest.mark.slow
@pytest.mark.parametrize("at_first", [True, False])
def test_a_run_resumes_in_the_precision_that_it_began_in(toy, device, at_first):
    line, device.has_bf16 = (*BF16, *SHORT, FALLBACK), at_first
    expected = toy.undisturbed(*line)
    toy.plant(0, 4, "raise once")
    toy("run", IN_PROCESS, *line, status=1)
    device.has_bf16 = not at_first
    toy.train(*line)
    assert toy.results(*line) == expected


def test_a_longer_run_does_not_go_on_from_one_of_another_precision(toy, device):
    line = (*BF16, FALLBACK, "trainer.final_lr=null")
    toy.train(*line, "trainer.max_steps=4")
    device.has_bf16 = True
    outcome = toy("run", IN_PROCESS, *line, "trainer.max_steps=6")
    assert "the shorter run had another precision" in outcome.err


@pytest.mark.parametrize("name", RELEASED)
def test_our_experiments_in_bf16_fall_back_and_keep_their_released_names(name):
    (grid,) = experiment(f"experiment={name}").experiments()
    assert grid.options.launch.fp32_fallback
    assert not any("bf16" in str(with_fp32(cell.recipe).plain()) for cell in grid.cells)
    assert RELEASED[name] in [cell.name for cell in grid.cells]


def test_every_config_that_sets_bf16_sets_the_fallback_too():
    configs = [path.read_text() for path in CONFIGS.rglob("*.yaml")]
    assert all("fp32_fallback: true" in text for text in configs if "precision: bf16" in text)


@pytest.mark.parametrize(("instructions", "native"), [(False, False), (True, True)])
def test_avx512_alone_is_not_taken_for_bf16(monkeypatch, instructions, native):
    monkeypatch.setattr(bf16.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: instructions)
    assert bf16.has_native_bf16("cpu") is native


@pytest.mark.parametrize(("major", "native"), [(7, False), (8, True)])
def test_bf16_is_compiled_only_for_a_card_that_has_it(monkeypatch, major, native):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(major=major))
    trainer = SimpleNamespace(precision="bf16-mixed")
    assert bf16.has_native_bf16("cuda:0") is native
    assert (why_not_compilable(trainer, torch.device("cuda:0")) is None) is native


@pytest.mark.slow
def test_a_step_that_the_compiler_skips_runs_uncompiled(toy, monkeypatch):
    def as_inductor_without_bf16(graph, inputs):
        raise SkipFrame("BF16 is not supported")

    real = torch.compile
    monkeypatch.setattr(
        torch,
        "compile",
        lambda step, **_: real(step, fullgraph=True, backend=as_inductor_without_bf16),
    )
    outcome = toy("run", IN_PROCESS, *BF16, *SHORT, "launch.compile=true")
    assert "warning: The step was not compiled, since" in outcome.err
    assert not toy.manifests(*BF16, *SHORT)[0]["compiled"]
