"""Runs, histories, models and findings from Python, and the table that ends a sweep."""

import itertools
import json
import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hydra
import matplotlib.figure
import pandas as pd
import pytest
import torch
from hydra import version

from common import cli
from common.errors import UsageError, WithheldError
from common.experiment.library import experiment
from common.results import curve_figure
from tests.lab import IN_PROCESS

RATES = ("data.seed=1", "trainer.lr=1e-6,0.05")


def test_runs_and_histories_hold_what_was_stored_and_follow_the_store(toy):
    grid = toy.grid("seed=0,1,2")
    assert grid.runs()["state"].tolist() == ["pending"] * 3
    assert [*grid.histories().columns] == ["condition", "seed", "step"]
    toy.plant(1, 40, "raise")
    toy("run", IN_PROCESS, status=1)
    runs, histories = grid.runs().set_index("seed"), grid.histories()
    assert runs["state"].tolist() == ["done", "failed", "pending"]
    stored = pd.read_parquet(toy.folders()[0] / "history.parquet").set_index("step")
    selected = json.loads((toy.folders()[0] / "manifest.json").read_text())["selected_step"]
    assert runs["step"].tolist() == [selected, 20, pd.NA]
    assert runs.loc[0, "validation/score"] == stored.loc[selected, "validation/score"]
    assert histories[["seed", "step"]].to_numpy().tolist() == [[0, 20], [0, 40], [0, 50], [1, 20]]
    assert histories["train/loss"][:3].tolist() == stored["train/loss"].tolist()
    assert not (toy.root / "ledger").exists()


def test_a_cells_model_gives_its_stored_predictions_and_disturbs_nothing(toy):
    toy.train("forked=true")
    files, random = sorted(toy.root.rglob("*")), torch.get_rng_state()
    cell = toy.grid("forked=true").cell(condition="narrow", seed=1)
    model = cell.model()
    assert torch.equal(random, torch.get_rng_state())
    assert sorted(toy.root.rglob("*")) == files
    points = pd.read_parquet(cell.data_folder / "test.parquet")[["x", "y"]].to_numpy("float32")
    assert model(torch.tensor(points)).tolist() == cell.predictions()["margin"].tolist()
    with pytest.raises(WithheldError, match=r"no snapshot at step 20.*snapshot_every"):
        cell.model(step=20)


@pytest.mark.slow
def test_an_edit_reaches_a_notebook_that_is_already_open(toy):
    toy.train()
    grid = toy.grid()
    cell = grid.cell(seed=0)
    cell.model()
    stages, plan = (
        toy.source / "toy_study/stages.py",
        toy.source / "conf/experiment/toy/circle.yaml",
    )
    stages.write_text(stages.read_text().replace("nn.GELU()", "nn.ReLU()"))
    assert grid.runs()["state"].tolist() == ["stale", "stale"]
    with pytest.raises(WithheldError, match=r"is stale.*accept_stale"):
        cell.model()
    with pytest.warns(UserWarning, match="is stale. Its weights are in the model that today's"):
        toy.grid("accept_stale=true").cell(seed=0).model()
    toy.train()
    assert isinstance(cell.model().layers[1], torch.nn.ReLU)
    plan.write_text(plan.read_text().replace("seed: 0,1", "seed: 0,1,2"))
    assert grid.runs()["state"].tolist() == ["done", "done", "pending"]
    plan.write_text(plan.read_text().replace("lr: 0.05", "lr: 0.02"))
    assert grid.cell(seed=0).history().empty
    assert len(cell.history()) == 3  # a cell that is held keeps its recipe


def test_an_edit_to_one_study_leaves_the_classes_of_ours_valid(toy, lab):
    ours = ("experiment=opm/quick", "condition=opm_shared", "seed=0")
    before = type(lab.grid(*ours).cells[0].recipe)
    lab.grid(*ours).runs()
    theirs = type(toy.grid().cells[0].recipe)
    toy.grid().runs()
    stages = toy.source / "toy_study/stages.py"
    stages.write_text(stages.read_text().replace("nn.GELU()", "nn.ReLU()"))
    assert type(toy.grid().cells[0].recipe) is not theirs
    assert type(lab.grid(*ours).cells[0].recipe) is before


def test_a_swept_list_picks_its_cell_and_names_it(toy):
    cell = toy.grid("trainer.betas=[0.9,0.9],[0.5,0.5]").cell(betas=[0.5, 0.5], seed=1)
    assert cell.recipe.trainer.betas == (0.5, 0.5)
    assert cell.label == "condition=narrow seed=1 trainer.betas=[0.5,0.5]"


def test_a_figure_of_curves_has_a_line_for_each_value_of_a_further_axis():
    rows = [
        {"condition": "a", "size": size, "seed": seed, "step": step, "score": size * step + seed}
        for size, seed, step in itertools.product((1, 2), (0, 1), (10, 20))
    ]
    scores, canvas = pd.DataFrame(rows), matplotlib.figure.Figure()
    curve_figure("f", "F", scores.assign(loss=range(8)), "score").draw(canvas)
    means = {line.get_label(): [*line.get_ydata()] for line in canvas.axes[0].lines}
    assert (means["a size=1"], means["a size=2"]) == ([10.5, 20.5], [20.5, 40.5])
    with pytest.raises(WithheldError, match="a column for each further axis"):
        curve_figure("f", "F", scores.drop(columns="size"), "score")


def test_findings_are_the_reports_and_leave_shut_what_it_leaves_shut(toy):
    shut = toy.train("seed=5")
    findings = toy.grid("seed=5").findings()
    assert findings.metrics == shut["metrics"]
    assert "test/accuracy" not in findings.metrics
    assert not (toy.root / "ledger").exists()
    with pytest.raises(WithheldError, match="2 of 2 runs are missing"):
        toy.grid().findings()
    assert toy.train()["metrics"] == toy.grid().findings().metrics
    assert toy.grid().report().confirmatory


def test_it_works_from_a_thread_inside_another_hydra_application(toy, monkeypatch):
    toy.train()
    (toy.folder / "theirs").mkdir()
    (toy.folder / "theirs/config.yaml").write_text("answer: 42")
    monkeypatch.chdir(toy.folder)
    with hydra.initialize_config_dir(str(toy.folder / "theirs"), version_base="1.2"):
        with ThreadPoolExecutor() as pool:
            grid = pool.submit(
                experiment, "--config-dir", "toy/conf", toy.fixed[1], "root=store"
            ).result()
            os.chdir("theirs")
            calls = (grid.runs, grid.findings, lambda: grid.cell(seed=0).model())
            runs, findings, model = (f.result() for f in [pool.submit(call) for call in calls])
            assert pool.submit(cli.main, toy.line("status")).result() == 0
        assert hydra.compose("config").answer == 42
        assert str(version.getbase()) == "1.2"
    assert runs["state"].tolist() == ["done", "done"]
    assert "test/accuracy" in findings.metrics
    assert not model.training


def test_runs_and_histories_import_no_torch(toy):
    toy.train()
    program = (
        "import sys; from common.experiment.library import experiment;"
        f"grid = experiment(*{toy.line('')[1:]!r});"
        "assert len(grid.runs()) == 2 and len(grid.histories()) == 6 and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.slow
def test_withheld_may_be_installed_after_the_kernel_started_but_not_changed_once_imported(toy):
    checkout, installed = Path(cli.__file__).parents[1], toy.folder / "installed"
    program = f"""
import pathlib, shutil, sys, time
time.sleep(0.1)
for package in ("common", "conf"):
    shutil.copytree(f"{checkout}/{{package}}", f"{installed}/{{package}}")
sys.path.insert(0, "{installed}")
from common.experiment.library import experiment
grid = experiment(*{toy.line("")[1:]!r})
print(len(grid.runs()), len(grid.runs()))
pathlib.Path("{installed}/common/training/fit.py").touch()
grid.runs()
"""
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ran.stdout == "2 2\n"
    assert "withheld itself has changed" in ran.stderr


def test_hydras_info_leaves_the_callers_logging_as_it_was(toy):
    root = logging.getLogger()
    before = root.level, [*root.handlers]
    assert "Defaults List" in toy("run", "--info", "defaults").out
    assert (root.level, root.handlers) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda toy: toy.grid("widht=3"), "Unknown key 'widht'"),
        (lambda toy: toy.grid("--json"), "--json is no flag of this call"),
        (lambda toy: experiment("--config-dir=nowhere"), "not a folder"),
        (lambda toy: toy.grid().cell(condition="narrow"), "2 cells have .* seed=0,1"),
        (lambda toy: toy.grid().cell(seed=7), "No cells have .* seed=0,1"),
        (lambda toy: toy.grid().cell(width=7), "The axes are condition, seed"),
        (lambda toy: toy.grid(*RATES).findings(), "Give one value to trainer.lr"),
    ],
)
def test_a_bad_call_names_its_cause(toy, call, message):
    with pytest.raises(UsageError, match=message):
        call(toy)


@pytest.mark.slow
def test_a_sweep_ends_in_one_table_with_each_conditions_best_value(toy):
    line = (*RATES, "condition=narrow,wide")
    assert "Sweep of trainer.lr" in toy("run", IN_PROCESS, *line).out.split("Report:")[-1]
    result, runs = toy.json("report", *line), toy.grid(*line).runs()
    means = runs.groupby(["condition", "trainer.lr"])["validation/score"].mean()
    (sweep,) = result["sweeps"]
    assert {tuple(s["values"].values()): s["mean"] for s in sweep["settings"]} == means.to_dict()
    table = pd.read_csv(Path(sweep["dir"], "sweep.csv"))
    assert table[table.iloc[:, 6] == "best"].iloc[:, :2].to_numpy().tolist() == [
        ["narrow", 0.05],
        ["wide", 0.05],
    ]
    assert len(result["reports"]) == 2
    assert toy.grid(*line).cell(condition="wide", seed=1, lr=1e-6).recipe.trainer.lr == 1e-6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("curves", "best"),
    [
        (("study.curves=[train/loss]", "+study.best=lowest"), [False, True]),
        (("study.curves=[train/lr]", "+study.best=lowest"), [True, False]),
        (("study.curves=[validation/inside]",), [False, False]),  # its name does not tell
    ],
)
def test_the_best_value_follows_the_direction_of_the_score(toy, curves, best):
    (sweep,) = toy.train(*RATES, "seed=0", *curves)["sweeps"]
    assert [setting["best"] for setting in sweep["settings"]] == best


def test_status_shows_the_scores_so_far_and_marks_no_best_among_unequal_seeds(toy):
    toy.plant(1, 40, "raise once")
    assert "--scores" in toy("run", IN_PROCESS, *RATES, status=1).err
    shown = toy("status", *RATES, "--scores").out
    assert "1 of 2" in shown
    assert "seed=1 trainer.lr=1e-06 (failed): step 20, validation/score 0." in shown
    assert " best" not in shown
    entries = toy.json("status", *RATES, "--scores")
    assert [e["scores"]["validation/score"] for e in entries] == toy.grid(*RATES).runs()[
        "validation/score"
    ].tolist()
