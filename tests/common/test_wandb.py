import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
import wandb
import wandb_workspaces.workspaces as views

from common.experiment.library import experiment
from common.tracking.dashboard import workspace
from tests.lab import IN_PROCESS, TINY_OPM, TINY_OWNER_FIELD, finish
from tests.wandb_files import offline_runs

WANDB = "logger=wandb"


@pytest.fixture(autouse=True)
def _fresh_wandb():
    yield
    wandb.teardown()


def of_kind(lab, kind):
    return [run for run in offline_runs(lab.root) if run.job_type == kind]


@pytest.mark.slow
def test_a_packed_grid_gives_one_run_for_each_cell_and_one_for_the_report(toy):
    grid = (WANDB, "condition=narrow,wide", "data.seed=1", "launch.pack_size=2")
    outcome = finish(toy.start(*grid))
    assert outcome.status == 0
    assert "warning" not in outcome.err
    cells = {(run.config["condition"], run.config["seed"]): run for run in of_kind(toy, "cell")}
    assert len(cells) == len(of_kind(toy, "cell")) == 4
    for entry, folder in zip(toy.json("status", *grid), toy.folders(*grid), strict=True):
        run, local = (
            cells[tuple(entry["cell"].values())],
            pd.read_parquet(folder / "history.parquet"),
        )
        assert (run.group, run.config["trainer"]["lr"]) == ("toy/circle", 0.05)
        pd.testing.assert_frame_equal(
            pd.DataFrame(run.history)[local.columns], local, check_dtype=False
        )
        assert not any("test" in key for row in run.history for key in row)
    (report,) = of_kind(toy, "report")
    assert {"test/accuracy", "verdict/learns", "table/main", "figure/bar"} <= report.history[
        0
    ].keys()
    toy.train(*grid)
    assert len(offline_runs(toy.root)) == 5


def test_no_sealed_score_is_sent_while_the_labels_are_shut(toy):
    toy.train(WANDB, "seed=0")
    assert len(offline_runs(toy.root)) == 2
    assert not any(
        "test" in key for run in offline_runs(toy.root) for row in run.history for key in row
    )


@pytest.mark.slow
def test_a_resume_keeps_its_id_and_a_retraining_draws_a_new_one(toy):
    toy.plant(0, 40, "raise once")
    toy("run", IN_PROCESS, WANDB, "seed=0", status=1)
    toy.train(WANDB, "seed=0")
    (run,) = of_kind(toy, "cell")
    assert [row["step"] for row in run.history] == [20, 40, 50]
    toy.edit("toy_study/stages.py", "nn.GELU()", "nn.ReLU()")
    toy.train(WANDB, "seed=0")
    assert len({run.id for run in of_kind(toy, "cell")}) == 2


@pytest.mark.slow
@pytest.mark.parametrize(("owner", "name"), [(wandb, "init"), (wandb.Run, "log")])
def test_a_failure_of_wandb_costs_no_run_and_is_made_good_later(toy, monkeypatch, owner, name):
    def broken(*_, **__):
        raise ConnectionError("a planted fault")

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, broken)
        assert "W&B failed" in toy("run", IN_PROCESS, WANDB).err
    assert toy.states() == ["done", "done"]
    assert "W&B failed" not in toy("report", WANDB).err
    assert sorted(run.config["seed"] for run in of_kind(toy, "cell") if len(run.history) == 3) == [
        0,
        1,
    ]


@pytest.mark.slow
def test_without_the_logger_training_never_imports_wandb(toy):
    program = (
        "import sys; from common.cli import main; assert main(sys.argv[1:]) == 0;"
        "assert 'wandb' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, *toy.line("run", IN_PROCESS)], check=True)
    assert not (toy.root / "wandb").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "grid",
    [
        ("experiment=opm/quick", *TINY_OPM, "condition=opm_shared,proc_clone", "seed=1"),
        (
            "experiment=transfer_placebo/paper",
            "condition=source_structure,atomic_placebo",
            "seed=1",
            "trainer.max_steps=900",
        ),
        (
            "experiment=owner_field/diagnosis",
            *TINY_OWNER_FIELD,
            "foundation=narrow",
            "condition=symbolic",
            "seed=1",
        ),
    ],
    ids=lambda grid: grid[0],
)
def test_every_panel_filter_and_grouping_names_something_that_is_logged(lab, grid):
    lab.train(*grid, WANDB, "data.seed=1")
    runs, study = offline_runs(lab.root), experiment(grid[0]).study
    logged = {key for run in runs for row in run.history for key in row}
    view = workspace(study, "entity", "project")
    named = [
        name
        for section in view.sections
        for panel in section.panels
        for name in getattr(panel, "media_keys", None) or [panel.x, *panel.y]
    ]
    assert len(named) >= 8
    assert set(named) <= logged
    assert {key.name for key in view.runset_settings.groupby} <= of_kind(lab, "cell")[
        0
    ].config.keys()
    assert {run.config["study"] for run in runs} == {study.name}
    assert study.name in view._to_model().spec.model_dump_json()


@pytest.mark.slow
def test_saving_the_dashboard_again_updates_the_same_views(lab, monkeypatch):
    saved = {}

    def save(view):
        url = next((url for url, known in saved.items() if known is view), f"view-{len(saved)}")
        saved[url] = view
        return SimpleNamespace(url=url)

    monkeypatch.setattr(views.Workspace, "save", save)
    monkeypatch.setattr(views.Workspace, "from_url", saved.__getitem__)
    line = ("dashboard", WANDB, "logger.entity=team", "logger.mode=online")
    assert (
        lab.json(*line)
        == lab.json(*line)
        == {
            "opm": "view-0",
            "owner_field": "view-1",
            "peer_experts": "view-2",
            "transfer_placebo": "view-3",
        }
    )


def test_offline_the_dashboard_is_built_but_not_saved(lab):
    assert "validation/score" in lab.json("dashboard", WANDB)["opm"]
    assert not lab.root.exists()
