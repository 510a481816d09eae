"""What earlier releases stored must open, whole, in every later one.

Each folder of `tests/stored` holds a store, the overrides that made it, and its report.
"""

import json
import shutil
from pathlib import Path

import pytest

STORED = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_a_store_of_an_earlier_release_verifies_and_gives_its_numbers(lab, folder):
    shutil.copytree(folder / "store", lab.root)
    line, expected = (json.loads((folder / f"{n}.json").read_text()) for n in ("line", "report"))
    lab("verify", *line)
    reports = [lab.json("report", *line)]
    reports += [lab.json("report", f"archive={path}") for path in lab.root.glob("exports/*")]
    for report in reports:
        assert {key: report["metrics"][key] for key in expected["metrics"]} == pytest.approx(
            expected["metrics"]
        )
        assert report["verdicts"].items() >= expected["verdicts"].items()
        assert report["provenance"]["Plan"] == expected["provenance"]["Plan"]
