import shutil
import zipfile
from pathlib import Path

import pytest

from common.files import content_hash, parse_record, record_bytes
from tests.lab import Lab


def exported(toy, *arguments):
    return Path(toy.json("export", *arguments)[0]["archive"])


def elsewhere(toy):
    return Lab(toy.folder / "elsewhere", toy.fixed[0])


def rewritten(path, files=(), **changes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()} | dict(files)
    record = parse_record(members["archive.json"], path, "") | changes
    record["files"] |= {name: content_hash(content) for name, content in dict(files).items()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"archive.json": record_bytes(record)}).items():
            archive.writestr(name, content)


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [(), ("data.seed=1", "forked=true", "seed=2,3")])
def test_an_export_rebuilds_the_same_report_without_weights(toy, arguments):
    report, path = toy.train(*arguments), exported(toy, *arguments)
    stored = [name for name in zipfile.ZipFile(path).namelist() if not name.startswith("report/")]
    assert {Path(name).suffix for name in stored} == {".json", ".parquet"}
    other = elsewhere(toy)
    again = other.json("report", f"archive={path}")
    assert Path(again.pop("dir")).is_relative_to(other.root)
    assert again == {key: value for key, value in report.items() if key != "dir"}


def test_an_export_shows_its_report_to_someone_without_the_study(toy, monkeypatch):
    report, path = toy.train(), exported(toy)
    page = Path(report["dir"], "report.html").read_bytes()
    assert zipfile.ZipFile(path).read("report/report.html") == page
    shutil.rmtree(toy.source)
    shown = Lab(toy.folder / "elsewhere").json("report", f"archive={path}")
    assert (shown["metrics"], shown["verdicts"]) == (report["metrics"], report["verdicts"])
    assert "was not analysed again" in shown["standing"]
    assert Path(shown["dir"], "report.html").read_bytes() == page


def test_labels_that_are_shut_are_not_exported(toy):
    toy.train("seed=5")
    path = exported(toy, "seed=5")
    assert not [name for name in zipfile.ZipFile(path).namelist() if "sealed" in name]
    assert "stay shut" in elsewhere(toy).json("report", f"archive={path}")["standing"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"files": {"runs/../../../planted.json": b"{}"}}, "names the file"),
        ({"files": {"runs/toy/planted.py": b""}}, "names the file"),
        (
            {"files": {"runs/a/manifest.json": record_bytes({"files": {"../x": ""}})}},
            "names the file",
        ),
        ({"overrides": ["study.analyse._target_=builtins.print"]}, "could name code"),
        ({"overrides": ["width=${oc.env:HOME}"]}, "could name code"),
        ({"overrides": ["root=planted"]}, "could name code"),
        ({"experiment": "../planted", "report": {}}, "not an experiment here"),
        ({"report": {"report/../../../planted.html": ""}}, "names the file"),
        ({"overrides": ["plan.threshold=0.1"]}, "another plan"),
    ],
)
def test_an_archive_can_name_no_code_and_no_place_outside_root(toy, changes, message):
    toy.train("trainer.max_steps=1")
    path = exported(toy, "trainer.max_steps=1")
    rewritten(path, **changes)
    assert message in elsewhere(toy)("report", f"archive={path}", status=2).err
    assert not [*toy.folder.rglob("planted*")]


def test_a_damaged_archive_is_refused(toy):
    toy.train()
    path = exported(toy)
    path.write_bytes(path.read_bytes()[:-100])
    assert "not a whole export" in elsewhere(toy)("report", f"archive={path}", status=2).err
    assert "Only `withheld report`" in toy("run", f"archive={path}", status=2).err


@pytest.mark.parametrize("field", [8, 10])  # the flag for encryption, and the compression
def test_an_archive_with_a_damaged_field_is_refused(sums, field):
    sums.train()
    content = bytearray((path := exported(sums)).read_bytes())
    content[content.rindex(b"PK\x01\x02") + field] = 99
    path.write_bytes(content)
    assert "not a whole export" in elsewhere(sums)("report", f"archive={path}", status=2).err


def test_an_archive_without_labels_cannot_be_unsealed(sums):
    sums.train("seed=5")
    line = ("report", f"archive={exported(sums, 'seed=5')}", "unseal=true")
    assert "Export it again from its store" in elsewhere(sums)(*line, status=2).err


def test_an_archive_is_reported_without_the_input_files(sums):
    report, path = sums.train(), exported(sums)
    (sums.source / "input.txt").unlink()
    again = elsewhere(sums).json("report", f"archive={path}")
    assert (again["metrics"], again["confirmatory"]) == (report["metrics"], True)


@pytest.mark.slow
@pytest.mark.parametrize("verb", ["run", "report", "export"])
def test_a_read_only_store_is_refused(sums, monkeypatch, verb):
    sums.train()
    monkeypatch.setattr("os.access", lambda path, mode: Path(path) != sums.root)  # even to root
    assert f"{sums.root} is read-only" in sums(verb, status=2).err
