"""An override is merged as Hydra merges it or refused by its cause, in a shell and from Python."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hydra
import pytest
import yaml
from hydra import version

from common import cli
from common.errors import UsageError
from tests.lab import COMMAND, IN_PROCESS, wait_for

ONE_CELL = ("condition=shared_table", "seed=0")


def write_grid(addition, grid):
    addition.edit(addition.PLAN, '{condition: "shared_table,two_tables", seed: range(5)}', grid)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("seed=1,2 trainer.lrr=0.1", "Unknown key 'trainer.lrr'"),
        ("trainer.lr=0.1,0.2 logger=wanbd", "Unknown logger 'wanbd'"),
        ("data={sede:1}", "Unknown key 'data.sede'"),
        ("+width=3", "Write width=... without the +"),
        ("+experiment=addition/orders", "Write experiment=... without +"),
        ("logger=null", "Give one name, or a,b to sweep, of: csv, none"),
        ("foundation=narrow", "no group 'foundation'"),
        ("trainer.betas.5=1", "Cannot apply trainer.betas.5=1: list index out of range"),
        ("width=${seed}", "Bad value for 'width'"),
        ("seed=rnage(3)", "Unknown function 'rnage'"),
        ("seed=1 2", "'2' is no override"),
        ("opm/quick", "experiment=opm/quick"),
        ("--trainer.lr=1", "without dashes: trainer.lr=1"),
        ("condition=“shared_table”", "typographic quotes"),
        ("-cn other", "--config-dir=<folder>"),
        ("paper=laptop", "Only `withheld paper`"),
        ("hydra/sweeper=optuna", "Sweep on the command line"),
        ("+hydra.sweeper.params={width:8}", "Sweep on the command line"),
        ("hydra.run.dir=elsewhere", "root=<folder>"),
        ("hydra.searchpath=[file://elsewhere]", "--config-dir=<folder>"),
        ("hydra.job.chdir=true", "only the launcher's apply"),
        ("hydra.launcher.devices=0,1", "hydra.launcher.devices=[0,1]"),
        ("hydra.launcher.device=0", "Unknown key 'hydra.launcher.device'"),
    ],
)
def test_the_command_and_python_refuse_alike_and_name_the_cause(addition, line, cause):
    message = addition("status", *line.split(), status=2).err
    with pytest.raises(UsageError) as refusal:
        addition.grid(*line.split())
    assert cause in message
    assert message == f"error: {refusal.value}\n"
    assert len(message.splitlines()) <= 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "same_as"),
    [
        ("data={seed:1} data={modulus:11}", "data.seed=1 data.modulus=11"),
        ("data.seed=2 data={seed:1}", "data.seed=1"),
        ("trainer={warmup_steps:3} trainer=sgd", "trainer=sgd trainer.warmup_steps=3"),
        ("width=8,16 width=4", "width=4"),
        ("hydra/sweeper=basic -m hydra/launcher=joblib hydra.launcher.n_jobs=2", ""),
    ],
)
def test_overrides_merge_in_order(addition, line, same_as):
    grid, expected = (addition.grid(*ONE_CELL, *words.split()) for words in (line, same_as))
    assert [cell.recipe for cell in grid.cells] == [cell.recipe for cell in expected.cells]
    assert addition.folders(*ONE_CELL, *line.split()) == [expected.cells[0].run.folder]


def test_the_launchers_settings_are_no_departure_from_the_plan(addition):
    assert addition.grid(IN_PROCESS).experiments()[0].overrides == ()


def test_a_key_that_each_condition_sets_is_overridden_or_swept(addition):
    assert {cell.recipe.symmetric for cell in addition.grid("symmetric=false").cells} == {False}
    assert len(addition.states("seed=0", "symmetric=true,false")) == 4


def test_a_key_that_one_condition_lacks_is_refused_with_both_names(addition):
    addition.edit("conf/condition/two_tables.yaml", "symmetric: false", "")
    message = addition("status", "symmetric=false", status=2).err
    assert "under condition=shared_table but not under condition=two_tables" in message
    assert len(addition.states("++symmetric=false")) == 10


@pytest.mark.parametrize(
    ("axis", "override"),
    [
        ("trainer.lr: [0.1, 0.2]", "trainer={lr:0.3}"),
        ("data: [{seed: 1}, {seed: 2}]", "data.seed=3"),
    ],
)
def test_an_override_that_an_axis_would_undo_is_refused(addition, axis, override):
    write_grid(addition, f"{{condition: two_tables, seed: 0, {axis}}}")
    assert f"would undo {override}" in addition("status", override, status=2).err
    assert len(addition.states("data.modulus=11", "trainer={clip:2}")) == 2


def test_a_dict_is_merged_into_each_option_of_an_axis(addition):
    write_grid(addition, "{condition: two_tables, seed: 0, trainer: [adamw, sgd]}")
    assert [cell.recipe.trainer.clip for cell in addition.grid("trainer={clip:2}").cells] == [2, 2]


def test_a_list_in_the_grid_keeps_its_types(addition):
    write_grid(addition, "{condition: two_tables, seed: 0, trainer.clip: [null, 0.5]}")
    assert [cell.recipe.trainer.clip for cell in addition.grid().cells] == [None, 0.5]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["données", "~/store", "lr=0.1", "1e-3", "my runs (old)", "a#1"])
def test_a_path_needs_no_quotes(addition, monkeypatch, name):
    monkeypatch.setenv("HOME", str(addition.folder / "home"))
    monkeypatch.chdir(addition.folder)
    root = Path(name).expanduser().absolute()
    assert addition.folders(*ONE_CELL, f"root={name}")[0].is_relative_to(root)
    assert addition.grid(*ONE_CELL, f"root={name}").cells[0].run.folder.is_relative_to(root)


def test_cfg_shows_the_first_cell_of_a_sweep(addition):
    line = ("seed=3,4", "-m", "--cfg", "job", "symmetric=false", "width=8,16", "--resolve")
    shown = addition("run", *line).out
    assert shown.startswith("# The first cell: width=8 condition=shared_table seed=3\n")
    assert yaml.safe_load(shown).items() >= {"seed": 3, "width": 8, "symmetric": False}.items()
    assert addition("run", "--cfg", "job", "-p", "data.modulus").out == "13\n"


@pytest.mark.parametrize("flags", ["--yes", "--scores", "--resolve", "--cfg", "--cfg job --info"])
def test_a_flag_that_would_do_nothing_is_refused(lab, flags):
    assert flags.split()[-1] in lab("run", "experiment=opm/quick", *flags.split(), status=2).err


def test_only_one_paper_or_archive_is_taken(lab):
    assert "cannot be swept" in lab("paper", "paper=laptop,other", status=2).err
    assert "cannot be swept" in lab("report", "archive=a.zip,b.zip", status=2).err


def test_experiments_whose_files_set_different_launchers_are_not_run_together(addition):
    plan = addition.source / addition.PLAN
    plan.with_stem("other").write_text(plan.read_text() + "hydra: {launcher: {devices: cpu}}")
    both = "experiment=addition/orders,addition/other"
    assert "one by one" in addition("run", both, status=2).err


def test_each_config_dir_is_searched(addition):
    (addition.folder / "more").mkdir()
    (addition.source / "conf/condition").rename(addition.folder / "more/condition")
    assert len(addition.states("--config-dir", str(addition.folder / "more"))) == 10


def test_main_sees_an_edit_made_since_its_last_call(addition):
    addition("status")
    settings = addition.source / "addition/settings.py"
    settings.write_text(
        settings.read_text().replace("    symmetric:", "    depth: int\n    symmetric:")
    )
    assert "'depth' needs a value" in addition("status", status=2).err


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["hydra.launcher.devices=[cpu:0]", IN_PROCESS])
def test_main_trains_from_a_thread_beside_another_hydra_application(toy, monkeypatch, launcher):
    (toy.folder / "theirs").mkdir()
    (toy.folder / "theirs/config.yaml").write_text("answer: 42")
    monkeypatch.setenv("HOME", str(toy.folder))
    monkeypatch.chdir(toy.folder)
    arguments, grid = [*sys.argv], toy.grid()
    with (
        hydra.initialize_config_dir(str(toy.folder / "theirs"), version_base="1.2"),
        ThreadPoolExecutor() as pool,
    ):
        run = pool.submit(cli.main, toy.line("run", launcher, "root=~/store"))
        if launcher != IN_PROCESS:  # the notebook can watch while the workers train
            wait_for(lambda: (toy.root / "data").exists() or run.done())
            assert "done" not in grid.runs()["state"].tolist()
        assert hydra.compose("config").answer == 42
        assert run.result() == 0
        assert str(version.getbase()) == "1.2"
    assert grid.runs()["state"].tolist() == ["done", "done"]
    assert sys.argv == arguments
    assert not Path("~").exists()


@pytest.mark.slow
def test_a_report_needs_no_locale_and_no_notebook_backend(lab):
    line = ("experiment=transfer_placebo/paper", "seed=0,1", "data.seed=1", "trainer.max_steps=2")
    lab.train(*line)
    hostile = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    hostile["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
    done = subprocess.run(
        [COMMAND, *lab.line("report", *line)], env=os.environ | hostile, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert not done.stdout.decode().isascii()


def test_main_drops_only_a_plotting_backend_that_is_absent(monkeypatch, capsys):
    for backend, is_kept in (("module://absent.backend", False), ("module://matplotlib.x", True)):
        monkeypatch.setenv("MPLBACKEND", backend)
        cli.main(["--help"])
        assert ("MPLBACKEND" in os.environ) == is_kept


@pytest.mark.parametrize(
    ("line", "completions"),
    [
        ("sta", ["status "]),
        ("run experiment=opm/q", ["experiment=opm/quick "]),
        ("run exp", ["experiment=", "exploratory="]),
        (
            "run experiment=opm/quick condition=opm_shared,proc_c",
            ["condition=opm_shared,proc_clone "],
        ),
        ("run experiment=opm/quick condition=atomic", []),
        ("run experiment=opm/quick seed=1,2 model.wi", ["model.width="]),
        ("run hydra/launcher=sl", ["hydra/launcher=slurm "]),
        ("run --config-d", ["--config-dir "]),
        ("run experiment=nope tra", []),
        ("run 'seed=range( tra", []),
    ],
)
def test_completion(monkeypatch, capsys, line, completions):
    monkeypatch.setenv("COMP_LINE", f"withheld {line}")
    assert cli.main(["-sc", "query=bash"]) == 0
    assert capsys.readouterr().out.splitlines() == completions


@pytest.mark.slow
def test_bash_completes_a_verb_and_a_users_experiment_as_hydra_help_says(addition, capsys):
    assert cli.main(["--hydra-help"]) == 0
    install = 'eval "$(withheld -sc install=bash)"'
    assert install in capsys.readouterr().out
    keys = f"{install}\nwithheld sta\t--config-dir=conf experiment=add\tseed=0\nexit\n"
    terminal, their_end = os.openpty()
    os.write(terminal, keys.encode())
    path = f"{Path(COMMAND).parent}:{os.environ['PATH']}"
    shown = subprocess.run(
        ["bash", "--norc", "-i"],
        stdin=their_end,
        capture_output=True,
        text=True,
        cwd=addition.source,
        env=os.environ | {"PATH": path, "HISTFILE": os.devnull, "INPUTRC": os.devnull},
        start_new_session=True,
        timeout=120,
    )
    os.close(terminal)
    os.close(their_end)
    assert "addition/orders seed=0: 2 pending" in shown.stdout, shown.stderr
