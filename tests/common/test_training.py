import copy

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning import LightningModule, Trainer
from lightning.pytorch.loggers import CSVLogger
from torch import nn

from common.callbacks.mastery import MasteryGate
from common.callbacks.selection import ObservedCellSelection
from common.errors import WithheldError
from common.models import linear
from common.training import checkpoints
from common.training.sampler import BLOCK, EMPTY, BalancedSampler
from tests.lab import IN_PROCESS

FOUR = "seed=range(4)"


def margins(toy, *arguments):
    return np.stack([table["margin"] for table in toy.predictions(*arguments)])


def test_a_pack_member_matches_the_same_cell_alone_with_clipping_and_dropout(toy):
    toy.train(FOUR, "launch.pack_size=1")
    alone = margins(toy, FOUR)
    toy.root = toy.folder / "packed"
    toy.train(FOUR, "launch.pack_size=4")
    assert all(len(manifest["pack"]) == 4 for manifest in toy.manifests(FOUR))
    np.testing.assert_allclose(margins(toy, FOUR), alone, atol=1e-4)
    for without in ("dropout=0.0", "trainer.clip=1000"):  # both were really at work
        toy.train(FOUR, without)
        assert np.abs(margins(toy, FOUR, without) - alone).max() > 0.01


@pytest.mark.slow
def test_a_neighbour_that_goes_nan_changes_nothing(toy):
    expected = toy.undisturbed(FOUR, "launch.pack_size=4")
    toy.plant(0, 20, "nan")
    assert "not finite" in toy("run", IN_PROCESS, FOUR, "launch.pack_size=4", status=1).err
    assert toy.states(FOUR) == ["failed", "done", "done", "done"]
    assert toy.results("seed=1,2,3") == expected[1:]


@pytest.mark.slow
def test_a_job_does_not_inherit_the_state_of_its_process(toy):
    expected = toy.undisturbed()
    torch.manual_seed(123)
    torch.set_num_threads(2)
    torch.set_float32_matmul_precision("medium")
    toy.train()
    assert toy.results() == expected
    assert (torch.get_num_threads(), torch.get_float32_matmul_precision()) == (1, "highest")


@pytest.mark.slow
def test_slurms_variables_do_not_reach_lightning(toy, monkeypatch):
    expected = toy.undisturbed()
    for name, value in {"NTASKS": "4", "PROCID": "3", "JOB_ID": "9", "JOB_NAME": "x"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    monkeypatch.chdir(toy.folder)
    (toy.folder / "hpc_ckpt_1.ckpt").write_text("a stray file")
    toy.train()
    assert toy.results() == expected


@pytest.mark.slow
def test_without_a_compiler_a_compiled_job_runs_uncompiled(toy, monkeypatch):
    monkeypatch.setattr(torch._inductor.config.cpp, "cxx", ("no-such-compiler",))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(toy.folder / "compiled"))
    toy.train("launch.compile=true", "launch.pack_size=2")
    assert [manifest["compiled"] for manifest in toy.manifests()] == [False, False]


@pytest.mark.parametrize("error", [0.2, float("nan")])
def test_a_pack_that_is_compiled_wrongly_trains_uncompiled(toy, monkeypatch, error):
    def with_wrong_gradients(losses, **_):
        def compiled(weights, *inputs):
            same = weights.clone()
            same.register_hook(lambda gradient: gradient * (1 + error))
            return losses(same, *inputs)

        return compiled

    line = ("launch.pack_size=2", "trainer.max_steps=4", "trainer.validate_every=2")
    toy.train(*line)
    expected, toy.root = [each["files"] for each in toy.manifests(*line)], toy.folder / "compiled"
    monkeypatch.setattr(torch, "compile", with_wrong_gradients)
    outcome = toy("run", IN_PROCESS, *line, "launch.compile=true")
    assert "not compiled, since: compiling changes the gradient of" in outcome.err
    for manifest, files in zip(toy.manifests(*line), expected, strict=True):
        assert manifest["files"]["weights.safetensors"] == files["weights.safetensors"]


@given(seed=st.integers(0, 2**63 - 1), block=st.integers(0, 10**6))
def test_a_batch_is_a_function_of_seed_and_step_and_keeps_its_quotas(seed, block):
    strata, quotas = [np.arange(5), np.arange(5, 9)], [[2, 1], [1, 2], [2, 1]]
    batches = BalancedSampler(seed, strata, quotas).block(block)
    assert (batches == BalancedSampler(seed, strata, quotas).block(block)).all()
    assert (batches != BalancedSampler(seed ^ 1, strata, quotas).block(block)).any()
    for step, batch in enumerate(batches, block * BLOCK):
        assert [np.isin(batch, stratum).sum() for stratum in strata] == quotas[step % 3]
        assert (batch == EMPTY).sum() == 1


def selected(scores):
    """The step chosen among runs of these accuracies, going through a checkpoint at each."""
    model, state = nn.Linear(1, 1), {"candidates": []}
    for step, right in enumerate(scores):
        selection = ObservedCellSelection(
            lambda _, right=right: torch.arange(2000) < right,
            torch.zeros(2000).long(),
            ["a"],
            (),
            0.001,
        )
        selection.load_state_dict(copy.deepcopy(state))
        nn.init.constant_(model.weight, step)
        selection.validate(step, model)
        state = selection.state_dict()
    step = selection.conclude(model)["selected_step"]
    assert model.weight.item() == step
    return step


@given(st.lists(st.integers(1990, 2000), min_size=1, max_size=12))
def test_selection_takes_the_earliest_checkpoint_within_the_tolerance_of_the_best(scores):
    assert selected(scores) == next(i for i, right in enumerate(scores) if right >= max(scores) - 2)


def test_selection_weights_cells_equally():
    cells, right = torch.tensor([0, 0, 0, 2]), torch.tensor([True, True, True, False])
    selection = ObservedCellSelection(lambda _: right, cells, ["a", "b", "c"], ["b"], 0)
    assert selection.validate(1, nn.Linear(1, 1))["validation/score"] == 0.5


def test_selection_refuses_a_withheld_cell():
    with pytest.raises(WithheldError, match="withheld pair b"):
        ObservedCellSelection(lambda _: None, torch.tensor([0, 1]), ["a", "b"], ["b"], 0)


def test_the_gate_judges_the_final_model_and_lists_what_it_missed():
    gate = MasteryGate(lambda answers: answers)
    gate.validate(1, torch.tensor([True, True, True]))
    gate.validate(2, torch.tensor([True, False, True]))
    assert gate.conclude(None) == {"gate": {"passed": False, "required": 3, "missed": [1]}}


@pytest.mark.parametrize(
    ("steps", "groups"),
    [
        ([[0, 20], [0]], [(0, [0, 1])]),
        ([[20, 40], [20]], [(20, [0, 1])]),
        ([[40], [20, 40]], [(40, [0, 1])]),
        ([[20], [60], [60], []], [(60, [1, 2]), (20, [0]), (0, [3])]),
    ],
)
def test_a_pack_resumes_from_the_latest_step_that_its_members_share(tmp_path, steps, groups):
    folders = [tmp_path / str(index) for index in range(len(steps))]
    for folder, own in zip(folders, steps, strict=True):
        folder.mkdir()
        for step in own:
            (folder / f"resume-{step}-hash.pt").touch()
    assert checkpoints.group_by_resume_step(folders) == groups


@pytest.mark.parametrize(("inputs", "outputs"), [(96, 256), (256, 96)])
def test_the_fast_linear_layer_matches_torchs(inputs, outputs):
    torch.manual_seed(0)
    given = [
        torch.randn(*shape, requires_grad=True)
        for shape in [(50, 4, inputs), (outputs, inputs), (outputs,)]
    ]
    ours, theirs = linear.linear(*given), nn.functional.linear(*given)
    upstream = torch.randn_like(theirs)
    torch.testing.assert_close(
        (ours, *torch.autograd.grad(ours, given, upstream)),
        (theirs, *torch.autograd.grad(theirs, given, upstream)),
        atol=1e-4,
        rtol=1e-4,
    )


class Counting(LightningModule):
    """Its one weight is the number of steps so far."""

    def __init__(self):
        super().__init__()
        self.steps = nn.Parameter(torch.zeros(()))

    def training_step(self, batch, batch_idx):
        return -self.steps

    def validation_step(self, batch, batch_idx):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1)


@pytest.mark.parametrize(
    ("arguments", "val_dataloaders", "steps"),
    [
        ({}, None, [4, 8, 10]),
        ({}, range(2), [4, 8, 10]),
        ({"val_check_interval": 3, "check_val_every_n_epoch": None}, None, [3, 6, 9, 10]),
        ({"val_check_interval": 3, "check_val_every_n_epoch": None}, range(2), [3, 6, 9, 10]),
    ],
)
def test_selection_and_the_gate_work_under_a_stock_trainer(
    tmp_path, arguments, val_dataloaders, steps
):
    def correct(model):  # best at the second validation
        return torch.arange(10) >= (model.steps - steps[1]).abs()

    selection = ObservedCellSelection(correct, torch.zeros(10).long(), ["a"], (), 0)
    gate, model, logger = MasteryGate(correct), Counting(), CSVLogger(tmp_path)
    Trainer(
        accelerator="cpu", max_steps=10, callbacks=[gate, selection], logger=logger, **arguments
    ).fit(model, range(4), val_dataloaders)
    assert selection.conclusion == {"selected_step": steps[1], "validation": 1}
    assert model.steps == steps[1]
    assert gate.conclusion["gate"]["missed"] == [*range(10 - steps[1])]
    logged = pd.read_csv(logger.experiment.metrics_file_path).dropna(subset="validation/score")
    assert logged["step"].tolist() == steps


@pytest.mark.slow
def test_a_compiled_pack_logs_as_an_eager_one_does(zoo):
    line = ("kind=Logging", "trainer.max_steps=6", "launch.pack_size=2")
    zoo.train(*line)
    eager, zoo.root = zoo.folders(*line), zoo.folder / "compiled"
    zoo("run", *line, "launch.compile=true")  # in a worker, whose compiler no other test has used
    assert all(each["compiled"] and len(each["pack"]) == 2 for each in zoo.manifests(*line))
    for folders in zip(eager, zoo.folders(*line), strict=True):
        pd.testing.assert_frame_equal(*(pd.read_parquet(f / "history.parquet") for f in folders))
