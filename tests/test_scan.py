"""examples/scan, from a copy outside the checkout, on a small grammar of our own."""

import shutil
from pathlib import Path

import pytest

from common.models.vocabulary import SEPARATOR
from common.study import Dataset, UsageError
from tests.lab import IN_PROCESS, Lab, forget_code
from tests.tiny_scan import COMMANDS, write_scan

EXAMPLE = Path(__file__).parents[1] / "examples/scan"
TRAIN = Path("SCAN/add_prim_split/tasks_train_addprim_jump.txt")
ONE_CELL = ("condition=plain", "seed=0")


@pytest.fixture
def scan(tmp_path, monkeypatch):
    folder = shutil.copytree(EXAMPLE, tmp_path / "scan")
    plan = folder / "conf/experiment/scan/jump.yaml"
    smaller = plan.read_text().replace("width: 128", "width: 64").replace("2.0e-3", "3.0e-3")
    plan.write_text(smaller.replace("max_steps: 4000", "max_steps: 2"))
    write_scan(folder / "SCAN")
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")
    yield Lab(tmp_path, "--config-dir=conf", "experiment=scan/jump")
    forget_code()


def data_of(scan):
    return [Dataset(folder) for folder in scan.root.glob("data/scan/[!.]*")]


def test_the_example_has_at_most_150_lines():
    assert sum(len(path.read_text().splitlines()) for path in EXAMPLE.rglob("*.py")) <= 150


def generated(split):
    from scan.data import generate
    from scan.settings import Data

    splits = generate(Data(seed=0, folder="SCAN", split=split, validation=0.2)).splits
    return {name: table.rows.to_dict("list") for name, table in splits.items()}


@pytest.mark.slow
def test_the_plan_is_packable_and_reports_each_condition_and_the_shortcut(scan):
    report = scan.train("launch.pack_size=5")
    assert (report["confirmatory"], report["verdicts"]) == (True, {"best": "not_supported"})
    assert {len(manifest["pack"]) for manifest in scan.manifests()} == {5}
    for condition in ("plain", "copy_head", "best"):
        assert 0 <= report["metrics"][f"accuracy/{condition}"] <= 1
        assert report["metrics"][f"n/{condition}"] == 5
    # The training file has each form of command twice, and validation takes only one command.
    assert report["metrics"]["shortcut"] == 1


@pytest.mark.slow
def test_best_carries_out_commands_of_which_it_has_trained_on_none(scan):
    from scan.settings import Recipe
    from scan.stages import train

    cell = ("condition=best", "seed=0", "copies=100", "spare_verbs=128", "unseal=true")
    cell += ("trainer.max_steps=200", "trainer.warmup_steps=20", "trainer.batch_size=16")
    assert scan.train(*cell)["metrics"]["accuracy/best"] > 0.9
    fit = train(Recipe(**scan.manifests(*cell)[0]["config"]), data_of(scan)[0])
    prompts = {tuple(row[: row.index(SEPARATOR) + 1]) for row in fit.rows["tokens"].tolist()}
    assert prompts.isdisjoint(tuple(fit.model.encode_prompt(command)) for command in COMMANDS)


def test_development_data_stays_shut_and_an_edited_file_needs_new_runs(scan):
    cell = (*ONE_CELL, "data.seed=1")
    assert [*scan.train(*cell)["metrics"]] == ["validation/plain"]
    clean = TRAIN.read_text()
    TRAIN.write_text(clean + "IN: sit OUT: SIT\n")
    assert scan.states(*cell) == ["pending"]
    TRAIN.write_text(clean)
    assert scan.states(*cell) == ["done"]


def test_validation_commands_leave_training_and_are_never_primitives(scan):
    splits = generated("addprim_jump")
    train, held = splits["train"]["command"], splits["validation"]["command"]
    assert len(held) == 3
    assert set(held).isdisjoint(train)
    assert [train.count(verb) for verb in ("hop", "sit", "jump")] == [1, 1, 6]


def test_crlf_a_byte_order_mark_and_blank_lines_give_the_clean_data(scan):
    clean = generated("addprim_jump")
    for path in TRAIN.parent.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n\r\n"))
    assert generated("addprim_jump") == clean


@pytest.mark.parametrize(
    "line", [b"IN: hop HOP", b"IN: hop OUT:", b"IN: a OUT: A IN: b OUT: B", b"IN: \xe9 OUT: X"]
)
def test_a_malformed_line_is_named_by_file_and_number(scan, line):
    TRAIN.write_bytes(b"IN: hop OUT: HOP\r\n\r\n" + line + b"\n" + TRAIN.read_bytes())
    with pytest.raises(UsageError, match=f"{TRAIN}, line 3,"):
        generated("addprim_jump")


def test_a_split_is_found_by_its_name_and_an_unknown_one_lists_the_others(scan):
    assert generated("jump") == generated("addprim_jump") != generated("simple")
    refusal = scan("run", IN_PROCESS, *ONE_CELL, "data.split=length", status=2).err
    assert "no split 'length'. Its splits: ['addprim_jump', 'simple']" in refusal


@pytest.mark.slow
def test_a_folder_elsewhere_serves_every_plan_when_the_declared_one_is_absent(scan):
    Path("SCAN").rename("elsewhere")
    scan.fixed += ("data.folder=elsewhere",)
    simple = scan.train(*ONE_CELL, "data.seed=1", "data.split=simple")
    assert "scan/simple" in simple["standing"]
    assert [*simple["metrics"]] == ["validation/plain"]
    assert scan.train()["confirmatory"]
