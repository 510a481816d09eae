"""Any ordinary LightningModule trains in a cell as it does under a stock `Trainer`."""

import signal
import warnings
from collections import UserList

import lightning
import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from lightning.pytorch.loggers import CSVLogger
from zoo_study import kinds, stages

from common.errors import Interrupted
from common.launch import worker
from common.store.data import Dataset
from common.training.process import forking_loader_workers
from tests.lab import IN_PROCESS

PACKS = "launch.pack_size=2"


def line_of(kind):
    return (f"kind={kind}", *getattr(kinds, kind).overrides)


def weights(folder):
    return safetensors.torch.load_file(folder / "weights.safetensors")


def history(folder):
    return pd.read_parquet(folder / "history.parquet").set_index("step")


def under_a_stock_trainer(lab, manifest):
    """With nothing of ours but the study's `train` and its sampler."""
    recipe = stages.ZooRecipe.model_validate(manifest["config"])
    settings = recipe.trainer
    lightning.seed_everything(recipe.seed, verbose=False)
    fit = stages.train(recipe, Dataset(lab.root / manifest["data"]["folder"]))
    if type(fit.model).configure_optimizers is lightning.LightningModule.configure_optimizers:
        arguments = {"lr": settings.lr, **settings.optimizer.arguments}
        if (name := settings.optimizer.target.rpartition(".")[2]) == "AdamW":
            arguments |= {
                "betas": settings.betas,
                "weight_decay": settings.weight_decay,
                "fused": True,
            }
        optimizer = getattr(torch.optim, name)
        fit.model.configure_optimizers = lambda: optimizer(fit.model.parameters(), **arguments)
    batches = UserList(  # Lightning would take a list for several loaders
        {key: rows[index] for key, rows in fit.rows.items()}
        for index in fit.sampler.block(0)[: settings.max_steps if fit.rows else 0]
    )
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_steps=settings.max_steps,
        max_epochs=settings.max_epochs,
        gradient_clip_val=settings.clip,
        accumulate_grad_batches=settings.accumulate_grad_batches,
        val_check_interval=settings.validate_every * settings.accumulate_grad_batches,
        check_val_every_n_epoch=None,
        num_sanity_val_steps=0,
        callbacks=[*fit.callbacks],
        logger=CSVLogger(lab.folder / "stock"),
        enable_progress_bar=False,
        enable_model_summary=False,
        enable_autolog_hparams=False,
    )
    with warnings.catch_warnings(action="ignore"), forking_loader_workers():
        trainer.fit(
            fit.model, **vars(fit.loaders) if fit.loaders else {"train_dataloaders": batches}
        )
    return trainer


@pytest.fixture(autouse=True)
def _environment_kept(monkeypatch):
    for name in ("PL_GLOBAL_SEED", "PL_SEED_WORKERS"):  # which `seed_everything` sets
        monkeypatch.setenv(name, "0")


@pytest.mark.slow
@pytest.mark.parametrize("kind", kinds.KINDS)
def test_each_kind_trains_as_under_a_stock_trainer_alone_and_with_packs_on(zoo, kind):
    line, why = line_of(kind), getattr(kinds, kind).alone
    assert "not packed" not in zoo("run", IN_PROCESS, *line).err
    alone, drawn = zoo.folders(*line), zoo.predictions(*line)
    for folder, manifest in zip(alone, zoo.manifests(*line), strict=True):
        trainer = under_a_stock_trainer(zoo, manifest)
        torch.testing.assert_close(weights(folder), trainer.model.state_dict(), rtol=0, atol=0)
        assert history(folder).index[-1] == trainer.global_step

    zoo.root = zoo.folder / "packed"
    said = [s for s in zoo("run", IN_PROCESS, PACKS, *line).err.splitlines() if "not packed" in s]
    for folder, manifest, lone in zip(zoo.folders(*line), zoo.manifests(*line), alone, strict=True):
        assert len(manifest["pack"]) == (1 if why else 2), manifest["not_packed"]
        assert said == (
            [f"2 cells were not packed, since {manifest['not_packed']}."] if why else []
        )
        assert why is None or why in manifest["not_packed"]
        rounding = 0 if why else 1e-4
        torch.testing.assert_close(weights(folder), weights(lone), rtol=0, atol=rounding)
        pd.testing.assert_frame_equal(
            history(folder), history(lone), check_like=True, rtol=0, atol=rounding
        )
    assert all(map(pd.DataFrame.equals, zoo.predictions(*line), drawn, strict=True))


def stop_at(monkeypatch, stops):
    """Stop the run after each of these steps: by SIGTERM, or as a kill would, saving nothing."""

    def on_step(step):
        if stops and step >= stops[0][0]:
            if stops.pop(0)[1] == "kill":
                raise Interrupted
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(worker, "_progress", lambda attempts: on_step)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind in kinds.KINDS if kind != "LateByIterator"])
def test_each_kind_resumes_bit_for_bit(zoo, monkeypatch, kind):
    """Within an epoch, at its end, at a validation, and after the last step."""
    line = (*line_of(kind), "seed=0" if getattr(kinds, kind).alone else PACKS)
    zoo.train(*line)
    expected, last = zoo.results(*line), history(zoo.folders(*line)[0]).index[-1]
    zoo.root = zoo.folder / "disturbed"
    stops = [(2, "term"), (13, "term"), (23, "kill"), (29, "term"), (52, "term"), (last, "kill")]
    stop_at(monkeypatch, stops := [stop for stop in stops if stop[0] <= last])
    for _ in range(len(stops)):
        zoo("run", IN_PROCESS, *line, status=143)
    zoo.train(*line)
    assert zoo.results(*line) == expected
    log = (zoo.folders(*line)[0] / "log.txt").read_text()
    assert f"resuming from step {last}" in log
    assert ("starting afresh" in log) == (kind in ("Swa", "Pruned"))


@pytest.mark.slow
def test_what_a_module_logs_reaches_the_history_as_lightning_reports_it(zoo):
    for kind, names in {
        "Logging": ["both_step", "both_epoch", "norm", "constant"],
        "Metrics": ["accuracy", "train/loss_step", "train/loss_epoch"],
        "StopsEarly": ["val_loss"],
    }.items():
        line = (*line_of(kind), "seed=0")
        zoo.train(*line)
        theirs = under_a_stock_trainer(zoo, zoo.manifests(*line)[0]).logged_metrics
        ours = history(zoo.folders(*line)[0])
        assert ours[names].iloc[-1].to_dict() == {name: theirs[name].item() for name in names}
    assert ours.index.tolist() == [10, 20, 30, 40]  # where it stopped early
    assert [*zoo.folders(*line)[0].glob("checkpoints/*.ckpt")]


@pytest.mark.slow
def test_cells_that_differ_in_rate_decay_and_data_share_a_pack(zoo):
    sweep = ("trainer.lr=0.01,0.03", "trainer.weight_decay=0,0.5", "data.seed=1,2", "seed=0")
    sweep += ("kind=Logging", "data.examples=40,56", "trainer.warmup_steps=5", "trainer.final_lr=0")
    zoo("run", IN_PROCESS, *sweep)
    alone, zoo.root = zoo.folders(*sweep), zoo.folder / "packed"
    zoo("run", IN_PROCESS, *sweep, "launch.pack_size=16")
    assert [len(manifest["pack"]) for manifest in zoo.manifests(*sweep)] == [16] * 16
    for packed, lone in zip(zoo.folders(*sweep), alone, strict=True):
        torch.testing.assert_close(weights(packed), weights(lone), rtol=0, atol=1e-4)
        np.testing.assert_allclose(history(packed)["train/lr"], history(lone)["train/lr"])


def test_cells_whose_step_reads_a_slightly_different_setting_are_packed_apart(zoo):
    sweep = ("kind=PenalisedByDecay", "trainer.weight_decay=1e-7,2e-7")
    zoo("run", IN_PROCESS, *sweep, "launch.pack_size=4")
    assert [len(manifest["pack"]) for manifest in zoo.manifests(*sweep)] == [2] * 4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SGD", "Adam", "RMSprop", "Adagrad"])
def test_each_optimiser_that_packs_serve_gives_a_member_its_own_update(zoo, monkeypatch, name):
    line = (f"trainer.optimizer._target_=torch.optim.{name}", "trainer.clip=null")
    line += ("trainer.lr=0.01,0.003", "seed=0", "+trainer.optimizer.momentum=0.9")[
        : 2 + (name == "SGD")
    ]
    zoo("run", IN_PROCESS, *line)
    alone, zoo.root = zoo.folders(*line), zoo.folder / "packed"
    stop_at(monkeypatch, [(15, "term")])
    zoo("run", IN_PROCESS, PACKS, *line, status=143)
    zoo("run", IN_PROCESS, PACKS, *line)
    assert [len(manifest["pack"]) for manifest in zoo.manifests(*line)] == [2, 2]
    for packed, lone in zip(zoo.folders(*line), alone, strict=True):
        torch.testing.assert_close(weights(packed), weights(lone), rtol=0, atol=1e-4)


def test_early_stopping_can_watch_a_score_without_a_validation_loader(zoo):
    zoo.train("kind=WatchesItsScore")
    assert history(zoo.folders("kind=WatchesItsScore")[0]).index.tolist() == [10, 20, 30]


def test_a_lone_cell_that_goes_nan_fails(zoo):
    error = zoo("run", IN_PROCESS, "kind=Diverging", status=1).err
    assert "not finite (NaN or infinite) by step 30" in error


def test_a_scheduler_that_waits_for_a_validation_names_the_interval(zoo):
    assert (
        "trainer.validate_every=10"
        in zoo("run", IN_PROCESS, "kind=WaitsForValidation", status=1).err
    )


def test_hooks_that_lightning_would_skip_are_named(zoo):
    error = zoo("run", IN_PROCESS, "kind=NoValidationLoader").err
    assert error.count("validation_step is not called") == 1
    assert error.count("scheduler that steps after each epoch") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("kind=TwoOptimizers", 1, "Set trainer.clip=null"),
        ("kind=Tuned", 1, "LearningRateFinder would train"),
        ("kind=Swa", 1, "needs trainer.max_epochs"),
        ("kind=SavesAnObject", 1, "holds a zoo_study.kinds.Endless"),
        ("kind=LoaderAsRows", 1, "Fit.from_loaders"),
        ("trainer.optimizer._target_=torch.optim.LBFGS", 2, "trainer.weight_decay=0"),
        ("trainer.optimizer._target_=torch.optim.Sgd", 2, "There is no 'torch.optim.Sgd'"),
        ("+trainer.optimizer.momentum=0.9", 2, "unexpected keyword argument 'momentum'"),
        ("+trainer.optimizer.lr=0.9", 2, "set trainer.lr instead"),
        ("trainer.devices=2", 2, "a cell trains on one device"),
        ("+trainer.strategy=ddp", 2, "a cell trains on one device"),
        ("trainer=ddp", 2, "a cell trains on one device"),
        ("hydra/launcher=slurm hydra.launcher.gpus_per_node=4", 2, "a cell trains on one device"),
        ("hydra/launcher=slurm hydra.launcher.gres=gpu:a100:2", 2, "a cell trains on one device"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name_before_training(
    zoo, monkeypatch, line, status, cause
):
    stop_at(monkeypatch, stops := [(1, "kill")])
    launcher = () if "launcher" in line else (IN_PROCESS,)
    assert cause in zoo("run", *launcher, *line.split(), status=status).err
    assert stops
