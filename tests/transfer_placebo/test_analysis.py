import shutil
from pathlib import Path

import pandas as pd
import pytest

from common.experiment.library import experiment
from common.files import read_record, write_record
from tests.lab import Lab
from transfer_placebo import lessons
from transfer_placebo.contrasts import Comparison
from transfer_placebo.shortcuts import shortcut_scores
from transfer_placebo.worlds import Domain, Fact

PAPER = ("experiment=transfer_placebo/paper", "data.seed=1")
PAIR = (
    *PAPER,
    "condition=source_structure,atomic_placebo",
    "seed=0,1,2",
    "trainer.max_steps=1200",
    "plan.min_worlds=2",
)


@pytest.mark.parametrize(
    ("differences", "outcome"),
    [
        ([0.1, 0.2, 0.1, 0.3, 0.1], "supported"),
        ([0.1, 0.2, 0.1, 0.3], "not_evaluable"),
        ([], "not_evaluable"),
        ([0.1, 0.2, 0.1, 0.3, 0.0], "inconclusive"),  # the tie is dropped, and 1/16 is too much
        ([0.2, -0.2] * 8, "inconclusive"),
        ([0.02, -0.02] * 8, "not_supported"),
        ([0.0] * 8, "not_supported"),
        ([-0.2] * 8, "not_supported"),
        ([-0.2, -0.3] * 4, "not_supported"),
    ],
)
def test_a_contrast_is_decided_by_the_rule(differences, outcome):
    pairs = pd.DataFrame({"treatment": differences, "control": 0.0}, dtype=float)
    assert Comparison(pairs, {}, experiment(*PAPER).plan).decide()[0] == outcome


@pytest.fixture(scope="module")
def mastered(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("placebo"), *PAIR)
    lab.train()
    return lab.root


@pytest.fixture
def pair(mastered, tmp_path):
    lab = Lab(tmp_path, *PAIR)
    shutil.copytree(mastered, lab.root)
    return lab


def rewrite_evidence(folder, edit):
    manifest = read_record(folder / "manifest.json")
    edit(manifest["evidence"])
    write_record(folder / "manifest.json", manifest)


@pytest.mark.slow
def test_the_reports_numbers_follow_from_the_stored_files(pair):
    scores = {}
    for entry in pair.json("status"):
        rows = pd.read_parquet(Path(entry["dir"], "predictions.parquet")).query("split == 'target'")
        rows = rows.merge(pd.read_parquet(Path(entry["data"], "sealed", "target.parquet")))
        scores.setdefault(entry["cell"]["condition"], []).append(
            (rows["prediction"] == rows["answer"]).mean()
        )
    table, report = pd.DataFrame(scores), pair.json("report")
    metrics = report["metrics"]
    assert metrics["eligible_worlds"] == metrics["audited_pairs"] == 3
    assert metrics["accuracy/atomic_placebo"] == pytest.approx(table["atomic_placebo"].mean())
    assert metrics["primary/wins"] == (table["source_structure"] > table["atomic_placebo"]).sum()
    assert metrics["primary/losses"] == (table["source_structure"] < table["atomic_placebo"]).sum()
    assert metrics["forced_choice/atomic_placebo"] >= metrics["accuracy/atomic_placebo"]
    assert report["verdicts"]["positive_control"] == "not_evaluable"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda evidence: evidence["gate"].update(missed=[3], passed=False), "misses 1 of 139"),
        (lambda evidence: evidence.pop("gate"), "has no record of the gate"),
    ],
)
def test_a_fit_that_fails_the_gate_removes_its_world_by_name(pair, edit, reason):
    rewrite_evidence(pair.folders("condition=atomic_placebo", "seed=1")[0], edit)
    assert "Excluded worlds: 1." in pair("report").out
    report = pair.json("report")
    assert report["metrics"]["eligible_worlds"] == 2
    assert sum(report["metrics"][f"primary/{key}"] for key in ("wins", "losses", "ties")) == 2
    assert f"1,atomic_placebo {reason}" in Path(
        report["dir"], "tables", "excluded.csv"
    ).read_text().replace('"', "")


@pytest.mark.slow
def test_unequal_budgets_stop_the_report(pair):
    rewrite_evidence(
        pair.folders("seed=2")[0], lambda evidence: evidence["budget"].update(updates=1199)
    )
    assert "audit fails in world 2, on updates" in pair("report", status=1).err


@pytest.mark.slow
def test_with_no_eligible_world_nothing_is_evaluable(lab):
    report = lab.train(*PAPER, "seed=range(5)", "trainer.max_steps=3")
    assert report["metrics"]["eligible_worlds"] == 0
    assert set(report["verdicts"].values()) == {"not_evaluable"}


def test_the_shortcuts_score_what_they_should_on_operations_that_they_do_and_do_not_solve():
    def scores(apply):
        table = {Fact("g", a, b): apply(a, b) for a in "0123" for b in "0123"}
        domain = Domain("g", "0123", table)
        nested = [lessons.nested(domain, domain.expression(n), False) for n in range(128)]
        rows = [(*row, "target_fact") for row in lessons.facts(domain, False)]
        rows += [(*row, "lesson") for row in nested]
        train = pd.DataFrame(rows, columns=["prompt", "answer", "kind"])
        return shortcut_scores(train, pd.DataFrame(nested))

    # The outer operand decides a projection when it stands on the left, and is no help otherwise.
    assert scores(lambda a, b: a) == {"outer_facts": 0.625, "outer_lessons": 0.625, "one_step": 1}
    assert set(scores(lambda a, b: str((int(a) + int(b)) % 4)).values()) == {0.25}
