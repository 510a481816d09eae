from pathlib import Path

import pytest

from common.store.ledger import Ledger


def openings(toy):
    return Ledger.of(toy.root, "toy").openings()


def test_the_declared_plan_is_confirmatory_and_its_opening_is_logged(toy):
    report = toy.train()
    assert report["confirmatory"]
    assert Path(report["dir"]) == toy.root / "reports" / "toy" / "circle"
    (opening,) = openings(toy)
    assert opening["experiment"] == "toy/circle"
    assert all(opening[key] for key in ("labels", "plan", "commit"))


def test_overrides_that_change_nothing_keep_it_confirmatory(toy):
    assert toy.train("seed=1,0", "trainer.max_steps=50", "launch.pack_size=2")["confirmatory"]


@pytest.mark.parametrize(
    "departure", ["seed=0", "trainer.lr=0.01", "plan.threshold=0.1", "data.examples=99"]
)
def test_a_departure_leaves_the_plans_labels_shut(toy, departure):
    report = toy.train(departure)
    assert not report["confirmatory"]
    assert [*report["metrics"]] == ["validation/narrow"]
    assert report["verdicts"] == {"learns": "not_evaluable"}
    assert not openings(toy)
    assert toy.train()["confirmatory"]


def test_unsealing_spends_the_plans_confirmation(toy):
    assert "test/accuracy" in toy.train("seed=0", "unseal=true")["metrics"]
    report = toy.train()
    assert not report["confirmatory"]
    assert "opened its labels first" in report["standing"]


def test_development_labels_open_freely_and_cost_nothing(toy):
    development = toy.train("data.seed=1")
    assert "test/accuracy" in development["metrics"]
    assert not development["confirmatory"]
    assert toy.train()["confirmatory"]


def test_a_later_departure_is_stored_beside_the_confirmatory_report(toy):
    page = Path(toy.train()["dir"], "report.html")
    before = page.read_bytes()
    later = toy.train("seed=0,1,2")
    assert "test/accuracy" in later["metrics"]
    assert not later["confirmatory"]
    assert page.read_bytes() == before
    assert toy.json("report")["confirmatory"]


def test_editing_the_plan_after_its_labels_were_opened_makes_it_exploratory(toy):
    toy.train()
    toy.edit("conf/experiment/toy/circle.yaml", "threshold: 0.6", "threshold: 0.1")
    assert not toy.json("report")["confirmatory"]


def test_no_label_opens_while_a_cell_is_missing(toy):
    toy.train("seed=0")
    assert "seed=1 is pending" in toy("report", status=1).err
    assert not openings(toy)


def test_another_plans_seed_is_no_development_data(toy):
    plans = toy.source / "conf" / "experiment" / "toy"
    (plans / "other.yaml").write_text(
        (plans / "circle.yaml").read_text().replace("seed: 7", "seed: 8")
    )
    report = toy.train("data.seed=8", "seed=0")
    assert "those of toy/other" in report["standing"]
    assert not openings(toy)
    assert toy.train("experiment=toy/other")["confirmatory"]


def test_a_report_says_when_its_labels_were_first_opened_for_other_code(toy):
    assert "other code" not in toy.train()["standing"]
    toy.edit("toy_study/stages.py", "nn.GELU()", "nn.ReLU()")
    assert "for runs of other code" in toy.train()["standing"]


def test_where_a_study_allows_one_try_other_code_never_replaces_the_first_report(toy):
    toy.edit("conf/experiment/toy/circle.yaml", "  claims:", "  one_try: true\n  claims:")
    first = toy.train()
    assert toy.json("report")["confirmatory"]
    toy.edit("toy_study/stages.py", "nn.GELU()", "nn.ReLU()")
    second = toy.train()
    assert "a second try" in second["standing"]
    assert not second["confirmatory"]
    assert second["dir"] != first["dir"]
    toy.edit("toy_study/analysis.py", 'grid.labelled(run.data, "test")["label"]', "True")
    assert "a second try" in toy.json("report")["standing"]  # though it now opens nothing


def test_other_data_that_spends_the_same_thing_ends_a_plans_confirmation(toy):
    toy.edit("toy_study/stages.py", '("label",))})', '("label",))}, {"spends": ["a wording"]})')
    toy.train("data.seed=1")
    assert "opened its labels first" in toy.train()["standing"]
