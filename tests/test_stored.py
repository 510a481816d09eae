"""What earlier releases stored must open, whole, in every later one.

Each folder of `tests/stored` holds a store, the overrides that made it, and its report. One with
a `conf` folder is of the tutorial's study.
"""

import importlib
import json
import shutil
from pathlib import Path

import pytest

from tests.lab import forget_code

STORED = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_a_store_of_an_earlier_release_verifies_and_gives_its_numbers(lab, monkeypatch, folder):
    shutil.copytree(folder / "store", lab.root)
    line, expected = (json.loads((folder / f"{n}.json").read_text()) for n in ("line", "report"))
    if (folder / "conf").exists():
        monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples" / "addition")
        forget_code()
        lab.fixed = (f"--config-dir={folder / 'conf'}",)
    lab("verify", *line)
    runs = lab.grid(*line, "accept_stale=true").runs()
    assert set(runs["state"]) == {"done"}
    assert runs["train/loss"].max() > 0
    lab("clean", "--yes")
    reports = [lab.json("report", *line)]
    reports += [lab.json("report", f"archive={path}") for path in lab.root.glob("exports/*")]
    for report in reports:
        assert {key: report["metrics"][key] for key in expected["metrics"]} == pytest.approx(
            expected["metrics"]
        )
        assert report["verdicts"].items() >= expected["verdicts"].items()
        assert report["provenance"]["Plan"] == expected["provenance"]["Plan"]
        assert report["confirmatory"] == expected.get("confirmatory", False)


@pytest.mark.slow
def test_labels_that_format_1_opened_stay_spent_and_its_verdict_is_remembered(toy, monkeypatch):
    folder = Path(__file__).parent / "stored" / "format1_confirmed"
    shutil.copytree(folder / "store", toy.root)
    toy.source = shutil.copytree(Path(__file__).parents[1] / "examples/addition", toy.folder / "a")
    shutil.copytree(folder / "conf", toy.source / "conf", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(toy.source)
    toy.fixed = (f"--config-dir={toy.source / 'conf'}", "experiment=addition/orders")
    toy.edit("addition/analysis.py", "if low > plan.margin", "if True")
    assert "'sharing' was inconclusive when" in toy.json("report")["standing"]
    toy.edit("conf/experiment/addition/orders.yaml", "modulus: 13", "modulus: 11")
    assert "opened its labels first" in toy.train()["standing"]


def test_the_names_that_earlier_docs_and_examples_imported_are_still_there():
    names = {
        "common.callbacks.mastery": "MasteryGate",
        "common.callbacks.selection": "ObservedCellSelection",
        "common.cli": "main",
        "common.experiment.library": "experiment",
        "common.input_file": "InputFile",
        "common.models.decoder": "Decoder DecoderSize",
        "common.models.sharing": "SharedModules",
        "common.models.text": "Alphabet answered",
        "common.reporting.document": "Document Table",
        "common.reporting.findings": "Findings Outcome Verdict",
        "common.seeds": "stream",
        "common.settings": "AnalysisPlan Count DataSettings Fraction Recipe",
        "common.stats.paired": "mean_interval",
        "common.store.data": "Dataset Generated Split",
        "common.store.finished": "FinishedGrid",
        "common.training.dropout": "Dropout",
        "common.training.fit": "Batch Fit MemberCallback",
        "common.training.sampler": "BalancedSampler",
        "opm.generate": "generate",
        "opm.inputs": "cells_of encode",
        "opm.task": "CELLS",
        "opm.train": "architecture",
    }
    for module, listed in names.items():
        assert {*listed.split()} <= {*dir(importlib.import_module(module))}, module
