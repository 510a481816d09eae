"""A config file, however it was saved, gives the clean result or is named with the cause."""

import pytest

from common import cli

PLAN, CONDITION = "conf/experiment/addition/orders.yaml", "conf/condition/two_tables.yaml"
HEADER = "# @package _global_\n"
ONE_CELL = ("condition=two_tables", "seed=0")
SAVED = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16 and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "document start": lambda text: f"%YAML 1.1\n---\n{text}".encode(),
    "long comment above": lambda text: ("# Zoë\u2019s “notes”\n\n" * 50 + text).encode(),
    "comment beside": lambda text: text.replace(HEADER, "#@package _global_  # mine\n").encode(),
    "no header": lambda text: text.replace(HEADER, "").encode(),
}
DAMAGED = {
    "line 2, is not UTF-8": (HEADER + "# données\n").encode("latin-1"),
    "line 3: YAML takes no tabs": (HEADER + "data:\n\tseed: 1\n").encode(),
    "line 2: U+201C is a typographic quote": (HEADER + "condition_of: “addition”\n").encode(),
    "line 3: U+00A0 is a typographic space": (HEADER + "data:\n\xa0\xa0seed: 1\n").encode(),
    "duplicate key width": (HEADER + "width: 1\nwidth: 2\n").encode(),
    "`key: value`": b"- width\n",
    "'hydra.sweeper' is not supported": b"hydra: {sweeper: {params: {width: '1,2'}}}",
    "'hydra/sweeper' is not supported": b"defaults: [{override /hydra/sweeper: optuna}]",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_saved_another_way_gives_the_same_cells(addition, form):
    clean = addition.folders(*ONE_CELL)
    for file in (addition.source / PLAN, addition.source / CONDITION):
        file.write_bytes(SAVED[form](file.read_text()))
    assert addition.folders(*ONE_CELL) == clean


@pytest.mark.parametrize("name", [PLAN, CONDITION])
@pytest.mark.parametrize("cause", DAMAGED)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(addition, name, cause):
    (addition.source / name).write_bytes(DAMAGED[cause])
    (message,) = addition("status", *ONE_CELL, status=2).err.splitlines()
    assert name in message
    assert cause in message


def test_hidden_files_are_no_experiments(addition):
    plan, listed = addition.source / PLAN, addition("list")
    plan.with_name("._orders.yaml").write_bytes(b"\x00\x05\x16\x07\xff Mac OS X")
    (plan.parent / ".ipynb_checkpoints").mkdir()
    (plan.parent / ".ipynb_checkpoints/orders-checkpoint.yaml").write_text(plan.read_text())
    plan.with_name(".#orders.yaml").symlink_to("an editor's lock")
    assert addition("list") == listed
    assert len(addition.grid().cells) == 10


@pytest.mark.parametrize("name", [PLAN, CONDITION])
@pytest.mark.parametrize("ending", [".yml", ".YAML", ".yaml.txt"])
def test_another_ending_says_what_to_rename(addition, name, ending):
    file = addition.source / name
    saved = file.rename(file.with_suffix(ending))
    assert f"Rename {saved} to {file.name}" in addition("status", status=2).err


def test_list_names_an_experiment_that_it_leaves_out(addition, capsys):
    plan = addition.source / PLAN
    saved = plan.rename(plan.with_suffix(".yml"))
    assert cli.main(["list", addition.fixed[0]]) == 0
    assert f"{saved} is left out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        (PLAN, "range(5)", "range(1,4)", "orders.yaml: '4)' has no value in 'grid'"),
        (PLAN, '"shared_table,two_tables"', "shared_table,two_tables", "so quote it"),
        (PLAN, "range(5)", "0, plan.margin: [0.1, 0.2]", "'plan.margin' is the same for all cells"),
        (PLAN, "width: 32", "width: 32\nseed: 7", "Give the seeds in the experiment's 'grid'"),
        (CONDITION, "addition", "Addition", "two_tables.yaml has condition_of='Addition'"),
        (CONDITION, "false", "false\nplan: {margin: 0.5}", "condition=two_tables change 'plan'"),
    ],
)
def test_a_value_in_a_file_that_would_be_lost_is_refused(addition, name, old, new, cause):
    addition.edit(name, old, new)
    assert cause in addition("status", status=2).err


def test_a_file_that_a_shipped_one_would_hide_is_refused(addition):
    file = addition.source / CONDITION
    hidden = file.rename(file.with_stem("replay"))
    assert f"{hidden} is hidden by" in addition("status", "condition=replay", status=2).err
