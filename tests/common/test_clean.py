import os

import pytest

from common.store.runs import Run
from tests.lab import Lab

FORKS = ("forked=true", "data.seed=1", "trainer.max_steps=2")


def paths(lab, *arguments):
    return {entry["path"] for entry in lab.json("clean", *arguments)}


def change_code(toy):
    toy.edit("toy_study/stages.py", "nn.GELU()", "nn.ReLU()")


@pytest.mark.slow
def test_stale_runs_are_listed_with_sizes_and_deleted_only_when_confirmed(toy):
    toy.train(*FORKS)
    old, whole_store = toy.folders(*FORKS), Lab(toy.folder, toy.fixed[0])
    assert "Nothing is stale" in whole_store("clean").out
    change_code(toy)
    toy.edit("toy_study/stages.py", "< 1)", "< 1.1)")
    report = toy.train(*FORKS)
    listed = whole_store.json("clean")
    assert {str(folder) for folder in old} < {entry["path"] for entry in listed}  # and their data
    assert all(entry["bytes"] > 1000 for entry in listed)
    assert "Nothing was deleted" in whole_store("clean").out
    assert all(folder.exists() for folder in old)
    whole_store("clean", "--yes")
    assert not any(os.path.exists(entry["path"]) for entry in listed)
    assert toy.json("report", *FORKS)["metrics"] == report["metrics"]


@pytest.mark.slow
def test_a_stale_parent_stays_while_any_kept_run_depends_on_it(toy):
    toy.train(*FORKS)
    parent, first, second = toy.folders(*FORKS)
    change_code(toy)
    assert paths(toy, *FORKS, "seed=0", "--only-copies") == {str(first)}
    toy.train(*FORKS, "seed=2", "accept_stale=true")
    assert paths(toy, *FORKS, "--yes", "--only-copies") == {str(first), str(second)}
    toy("verify", *FORKS, "seed=2")
    assert parent.exists()


def test_a_queued_run_keeps_its_parent_and_a_running_one_stops_the_cleaning(toy):
    toy.train(*FORKS)
    parent = toy.folders(*FORKS)[0]
    change_code(toy)
    fork = Run(toy.folders(*FORKS, "seed=2")[-1])
    fork.write_note("slurm", {"parent": {"folder": str(parent.relative_to(toy.root))}})
    assert str(parent) not in paths(toy, *FORKS, "--only-copies")
    with fork.claim():
        assert "is running" in toy("clean", "--yes", status=1).err


def test_a_run_of_other_stages_under_the_same_name_is_not_stale(toy):
    (toy.source / "toy_study" / "other.py").write_text("from toy_study.stages import train\n")
    toy.train(*FORKS, "study.train._target_=toy_study.other.train")
    assert paths(toy, *FORKS) == set()


@pytest.mark.slow
def test_a_half_written_file_is_left_over_only_once_it_is_old(toy):
    toy.train(*FORKS)
    partial, whole_store = toy.folders(*FORKS)[0] / ".x.partial", Lab(toy.folder, toy.fixed[0])
    partial.touch()
    assert paths(whole_store) == set()
    os.utime(partial, (0, 0))
    assert paths(whole_store) == {str(partial)}


@pytest.mark.slow
def test_an_only_copy_goes_only_under_its_own_flag_and_only_if_it_is_named(sums):
    sums.train()
    old, whole_store = sums.folders(), Lab(sums.folder, sums.fixed[0])
    sums.set("train", 1)
    assert "Only copies are kept (2)" in whole_store("clean", "--yes").out
    assert whole_store.json("clean", "--yes", "--only-copies", "seed=1", "trainer.lr=0.5") == []
    assert all(folder.exists() for folder in old)
    whole_store("clean", "--yes", "--only-copies", "seed=1,5", "condition=one", "data.seed=100")
    assert [folder.exists() for folder in old] == [True, False]


def test_a_damaged_run_replaces_nothing(sums):
    sums.train()
    old = sums.folders()
    sums.set("train", 1)
    sums.train()
    (sums.folders()[0] / "weights.safetensors").unlink()
    sums("clean", "--yes")
    assert [folder.exists() for folder in old] == [True, False]
