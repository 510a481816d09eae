import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.lab import IN_PROCESS, Lab


def listed(toy):
    rows = Lab(toy.folder, toy.fixed[0]).json("list")
    return next(row["recorded"] for row in rows if row["experiment"] == "toy/circle")


def replicator(toy):
    return Lab(toy.folder / "elsewhere", *toy.fixed)


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_recorded_result_is_listed_until_its_code_or_its_config_changes(toy):
    report = toy.train()
    assert listed(toy) is None
    (folder,) = map(Path, toy.json("record"))
    assert folder == toy.source / "results/toy/circle"
    files = contents(folder)
    assert json.loads(files["report.json"])["metrics"] == report["metrics"]
    assert json.loads(files["ledger.json"])["verdicts"] == report["verdicts"]
    assert not [name for name, content in files.items() if str(toy.folder).encode() in content]
    assert "replication" not in toy.json("report")["standing"]
    assert listed(toy)["current"]
    assert listed(toy)["worker_seconds"] > 0

    toy.edit("toy_study/stages.py", "def train(", "# A comment.\ndef train(")
    assert listed(toy)["current"]
    for name, old, new in [
        ("toy_study/stages.py", "def train(", "@(lambda stage: stage)\ndef train("),
        ("toy_study/stages.py", "def train(", "def train(("),
        ("toy_study/analysis.py", "def analyse(", "def renamed("),
        ("toy_study/analysis.py", "def report(", "@(lambda stage: stage)\ndef report("),
        ("conf/experiment/toy/circle.yaml", "max_steps: ", "max_steps: 1"),
    ]:
        toy.edit(name, old, new)
        assert not listed(toy)["current"], new
        toy.edit(name, new, old)
    assert listed(toy)["current"]


def test_another_run_of_a_recorded_plan_is_shown_beside_it(toy):
    toy.train()
    (folder,) = map(Path, toy.json("record"))
    other = replicator(toy)
    assert "The recorded result" in other("run", IN_PROCESS).out
    report = other.json("report")
    assert "It is a replication of the result recorded" in report["standing"]
    assert "has the same verdicts" in report["standing"]
    assert "The recorded result" in Path(report["dir"], "report.html").read_text()
    assert "replication" not in other.train("seed=0")["standing"]

    before = contents(folder)
    assert "would be lost" in other("record", status=2).err
    assert contents(folder) == before
    git = ["git", "-C", toy.source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for line in (["init"], ["add", "."], ["commit", "-m", "Record"]):
        subprocess.run([*git, *line], check=True, capture_output=True)
    other("record")
    assert "replication" not in other.json("report")["standing"]
    assert "replication" in toy.json("report")["standing"]
    assert contents(folder)["ledger.json"] == before["ledger.json"]
    shutil.rmtree(other.folders()[0])
    assert "runs are the recorded ones" in other.train()["standing"]


def test_recording_again_keeps_other_files_and_a_damaged_record_stops_no_report(toy):
    toy.train()
    folder = toy.source / "results/toy/circle"
    folder.mkdir(parents=True)
    (folder / "NOTES").write_text("mine")
    for _ in range(2):
        toy("record")
        assert (folder / "NOTES").read_text() == "mine"
    (folder / "record.json").write_text("<<<<<<< HEAD")
    assert "recorded result is left out" in toy("report").err
    assert listed(toy) is None
    assert "would be lost" in toy("record", status=2).err


def test_a_departure_from_the_plan_is_not_recorded(toy):
    assert "departs from toy/circle (seed=5)" in toy("record", "seed=5", status=2).err
    assert not (toy.source / "results").exists()


@pytest.mark.slow
def test_an_export_can_be_recorded_on_another_machine_after_the_code_has_changed(toy):
    report, archive = toy.train(), toy.json("export")[0]["archive"]
    archive = shutil.copy(archive, toy.folder)
    shutil.rmtree(toy.root)
    toy.edit("toy_study/stages.py", "def train(", "@(lambda stage: stage)\ndef train(")
    (folder,) = Lab(toy.folder, toy.fixed[0]).json("record", f"archive={archive}")
    assert json.loads(Path(folder, "report.json").read_text())["metrics"] == report["metrics"]
    assert not listed(toy)["current"]
