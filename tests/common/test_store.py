import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from common.errors import WithheldError
from common.files import FORMAT, read_record, write_record
from tests.lab import IN_PROCESS

STAGES = "toy_study/stages.py"


@pytest.mark.slow
def test_a_second_run_trains_nothing_and_a_new_seed_only_its_own_cell(toy):
    first = toy.train()
    validations = len(toy.trace())
    assert toy.train() == first
    assert len(toy.trace()) == validations
    toy.train("seed=0,1,2")
    assert {seed for _, seed, *_ in toy.trace()[validations:]} == {2}


def test_a_finished_run_holds_its_files_and_no_sealed_label(toy):
    toy.train()
    entry = toy.json("status")[0]
    assert entry["cell"] == {"condition": "narrow", "seed": 0}
    names = {path.name for path in Path(entry["dir"]).glob("[!.]*")}
    assert names == {
        "weights.safetensors",
        "predictions.parquet",
        "history.parquet",
        "log.txt",
        "state.pt",
        "manifest.json",
    }
    assert "label" not in pd.read_parquet(Path(entry["data"], "test.parquet"))
    history = pd.read_parquet(Path(entry["dir"], "history.parquet"))
    assert history["step"].tolist() == [20, 40, 50]  # the last step too, and no sanity check


def test_comments_docstrings_and_analysis_code_make_nothing_stale(toy):
    toy.train()
    toy.edit(STAGES, "Is a point inside", "Does a point lie inside")
    toy.edit(STAGES, "def generate(data):", "def generate(\n    data,\n):  # a comment")
    toy.edit("toy_study/analysis.py", "statistics.fmean", "statistics.median")
    assert toy.states() == ["done", "done"]


@pytest.mark.slow
def test_changed_code_trains_again_and_keeps_the_old_runs(toy):
    toy.train()
    old = toy.folders()
    toy.edit(STAGES, "nn.GELU()", "nn.ReLU()")
    assert toy.states() == ["stale", "stale"]
    assert toy.folders() == old
    assert "The code has changed since commit" in toy.json("report")["standing"]

    validations = len(toy.trace())
    toy.train("accept_stale=true")
    assert len(toy.trace()) == validations
    assert "has changed" not in toy.train()["standing"]
    assert set(toy.folders()).isdisjoint(old)
    assert all((folder / "manifest.json").exists() for folder in old)


def test_a_change_to_an_imported_module_is_a_change_of_code(toy):
    toy.train()
    toy.edit("toy_study/faults.py", "+ 120", "+ 121")
    assert toy.states() == ["stale", "stale"]


@pytest.mark.slow
def test_versions_of_the_code_mix_only_on_request(toy):
    toy.train("seed=0")
    toy.edit(STAGES, "nn.GELU()", "nn.ReLU()")
    toy.train("seed=1")
    assert "seed=0 is stale" in toy("report", status=1).err
    mixed = toy.json("report", "accept_stale=true")
    assert "mixes versions" in mixed["standing"]
    assert not mixed["confirmatory"]


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.unlink()
    path.write_bytes(content)


@pytest.mark.slow
@pytest.mark.parametrize("damage", [flip_a_bit, Path.unlink])
@pytest.mark.parametrize(
    "name", ["predictions.parquet", "weights.safetensors", "history.parquet", "manifest.json"]
)
def test_a_corrupt_or_missing_file_stops_the_report_and_names_its_run(toy, name, damage):
    toy.train()
    assert "match their hashes" in toy("verify").out
    folder = toy.folders()[1]
    damage(folder / name)
    for verb in ("report", "verify"):
        outcome = toy(verb, "--json", status=1)
        assert str(folder) in outcome.err
        assert not outcome.out


def test_a_flipped_label_stops_the_report_and_deleted_data_comes_back(toy):
    before = toy.train()
    data = Path(toy.json("status")[0]["data"])
    sealed = data / "sealed" / "test.parquet"
    labels = pd.read_parquet(sealed)
    labels.loc[0, "label"] ^= 1
    labels.to_parquet(sealed)
    assert str(sealed) in toy("report", status=1).err
    shutil.rmtree(data)
    assert toy.train()["metrics"] == before["metrics"]


def test_one_run_copied_over_another_is_caught(toy):
    toy.train()
    first, second = toy.folders()
    shutil.rmtree(second)
    shutil.copytree(first, second)
    assert "duplicate" in toy("report", status=1).err


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"margin": margin}', '"margin": margin * np.nan}', "not finite"),
        ("np.arange(len(margin))", "np.arange(len(margin)) // 2", "exactly once"),
    ],
)
def test_bad_predictions_are_never_stored_as_a_result(toy, old, new, cause):
    toy.edit(STAGES, old, new)
    assert cause in toy("run", IN_PROCESS, status=1).err
    assert toy.states() == ["failed", "failed"]


def test_a_store_can_be_moved(toy):
    before = toy.train()
    toy.root = toy.root.rename(toy.folder / "moved")
    assert toy.json("report")["metrics"] == before["metrics"]


def test_a_record_of_a_later_format_is_refused(tmp_path):
    path = tmp_path / "record.json"
    write_record(path, {})
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": FORMAT + 1}))
    with pytest.raises(WithheldError, match="Upgrade"):
        read_record(path)


def test_a_parent_is_trained_once_and_first_and_an_altered_one_stops_its_children(toy):
    toy.train("forked=true", "seed=1,2")
    assert [name for name, _, step, _ in toy.trace() if step == 50] == ["base", "narrow", "narrow"]
    parent = toy.folders("forked=true")[0]
    flip_a_bit(parent / "weights.safetensors")
    assert str(parent) in toy("run", IN_PROCESS, "forked=true", "seed=3", status=1).err
