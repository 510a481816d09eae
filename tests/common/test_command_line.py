import subprocess
import sys

import pytest

from common import cli
from common.experiment.library import experiment


@pytest.mark.parametrize(
    ("argument", "named"),
    [
        ("trainer.max_step=5", "Unknown key 'trainer.max_step'"),
        ("+trainer.max_step=5", "Unknown key 'trainer.max_step'"),
        ("++modle.width=5", "Unknown key 'modle'"),
        ("+seeds=1,2", "Unknown key 'seeds'"),
        ("+plan.margn=0.1", "Unknown key 'plan.margn'"),
        ("+logger.projekt=x", "Unknown key 'logger.projekt'"),
        ("+job=x", "Unknown key 'job'"),
        ("+hydra.launcher.device=0", "Unknown key 'hydra.launcher.device'"),
        ("condition=opm_shard", "Unknown condition 'opm_shard'"),
        ("condition=opm_shared,nope", "Unknown condition 'nope'"),
        ("condition=atomic_placebo", "'atomic_placebo' is not of the study opm"),
        ("experiment=opm/quik", "Unknown experiment 'opm/quik'"),
        ("logger=wanbd", "Unknown logger 'wanbd'"),
        ("trainer.max_steps=0", "'trainer.max_steps' (0)"),
        ("trainer.max_steps=5,-5", "'trainer.max_steps' (-5)"),
        ("++trainer.lr=-1", "'trainer.lr' (-1)"),
        ("trainer.lr=nan", "'trainer.lr'"),
        ("trainer.precision=8", "'trainer.precision'"),
        ("trainer.batch_size=100", "trainer.batch_size=100 must be a multiple of 8"),
        ("model.heads=5", "model.heads=5 must divide"),
        ("model.dropout=1.0", "'model.dropout'"),
        ("++model._target_=common.models.sharing.Shard", "common.models.sharing.Shard"),
        ("seed=-1", "'seed' (-1)"),
        ("seed=1,two", "'seed' ('two')"),
        ("seed=range(1000000000)", "'seed' has more than 100,000 values"),
        ("seed=shuffle(range(300000000))", "'seed' has more than 100,000 values"),
        ("seed=range(0,5,0)", "Bad sweep for 'seed'"),
        ("plan.rival=domain_generalst", "the condition 'domain_generalst', which has no cell"),
        ("seed=range(0)", "'seed' is given no values"),
        ("~trainer.lr", "'trainer.lr' cannot be deleted"),
        ("data.seed=1.5", "'data.seed'"),
        ("data.withheld=[SET/FLIP]", "'data.withheld'"),
        ("data.withheld=[SET/LIFT,SCENE/LIFT,PROGRAM/LIFT]", "no pair of LIFT"),
        ("launch.pack_size=0", "'launch.pack_size'"),
        ("hydra.launcher.devices=[99]", "'hydra.launcher.devices' (99)"),
        ("seed=(", "Cannot read the override 'seed=('"),
    ],
)
def test_a_bad_key_or_value_is_refused_by_name_before_any_work(lab, argument, named):
    assert named in lab("run", "experiment=opm/quick", argument, status=2).err
    assert not lab.root.exists()


def test_a_command_without_an_experiment_says_where_to_find_one(lab):
    assert "withheld list" in lab("run", status=2).err


def test_an_unknown_verb_shows_the_usage(capsys):
    assert cli.main(["trian"]) == 2
    assert "Unknown verb 'trian'" in capsys.readouterr().err


def test_list_shows_the_shipped_experiments_and_a_users_own(toy):
    lines = toy("list").out.splitlines()
    assert {"opm/quick", "opm/paper", "toy/circle"} <= {line.split()[0] for line in lines}
    assert all(len(line.split()) > 1 for line in lines)


def test_hydras_own_flags_work(capsys):
    assert cli.main(["run", "experiment=opm/paper", "condition=proc_clone", "--cfg", "job"]) == 0
    assert "max_steps: 50000" in capsys.readouterr().out
    assert cli.main(["run", "experiment=opm/quick", "--help"]) == 0
    assert "accept_stale" in capsys.readouterr().out


def test_naming_an_axis_replaces_it_and_leaves_the_others():
    cells = experiment("experiment=opm/quick", "seed=range(2)").cells
    assert {cell.recipe.seed for cell in cells} == {0, 1}
    assert len(cells) == 10


def test_a_union_of_grids_holds_each_cell_once():
    assert len(experiment("experiment=transfer_placebo/power").cells) == 2 * 256 + 2 * 64
    assert (
        len(experiment("experiment=transfer_placebo/power", "condition=atomic_placebo").cells)
        == 256
    )


@pytest.mark.slow
def test_a_runs_name_holds_its_science_and_nothing_else():
    def name(*arguments):
        return experiment("experiment=opm/quick", "seed=1", *arguments).cells[0].name

    assert name() == name("root=elsewhere", "logger=wandb", "launch.pack_size=3", "plan.margin=0.1")
    assert name() == name("trainer.precision=32", "trainer.clip=1")
    assert len({name(), name("data.seed=1"), name("trainer.precision=bf16"), name("seed=0")}) == 4


def test_sweeping_a_key_that_is_no_axis_gives_a_report_for_each_value(toy):
    out = toy("run", "hydra/launcher=basic", "data.seed=1", "trainer.lr=0.01,0.02").out
    assert len({line for line in out.splitlines() if line.startswith("Report: ")}) == 2


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["list", "status", "report", "verify", "run"])
def test_commands_that_do_not_train_import_neither_torch_nor_wandb(lab, verb):
    arguments = (
        "experiment=transfer_placebo/paper",
        "seed=0",
        "data.seed=1",
        "trainer.max_steps=2",
    )
    if verb not in ("list", "status"):
        lab.train(*arguments)
    program = (
        "import sys; from common.cli import main; assert main(sys.argv[1:]) == 0;"
        "assert not {'torch', 'lightning', 'wandb'} & sys.modules.keys()"
    )
    line = lab.line(verb, *arguments, "hydra.launcher.devices=cpu")
    done = subprocess.run([sys.executable, "-c", program, *line], capture_output=True)
    assert done.returncode == 0, done.stderr


def test_status_composes_no_more_for_two_thousand_cells_than_for_twenty(lab, monkeypatch):
    from hydra._internal.config_loader_impl import ConfigLoaderImpl

    calls, load = [], ConfigLoaderImpl.load_configuration
    monkeypatch.setattr(
        ConfigLoaderImpl, "load_configuration", lambda *a, **k: calls.append(1) or load(*a, **k)
    )
    assert len(lab.states("experiment=opm/quick", "seed=range(4)")) == 20
    few = len(calls)
    assert len(lab.states("experiment=opm/quick", "seed=range(400)")) == 2000
    assert len(calls) == 2 * few
