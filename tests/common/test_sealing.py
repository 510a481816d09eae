import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from common.store import labels
from common.store.ledger import Ledger
from tests.lab import SumsLab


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


@pytest.mark.slow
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


@pytest.mark.slow
def test_development_labels_open_freely_and_cost_nothing(toy):
    development = toy.train("data.seed=1")
    assert "test/accuracy" in development["metrics"]
    assert not development["confirmatory"]
    assert toy.train()["confirmatory"]


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_report_says_when_its_labels_were_first_opened_for_other_code(toy):
    assert "other code" not in toy.train()["standing"]
    toy.edit("toy_study/stages.py", "nn.GELU()", "nn.ReLU()")
    assert "for runs of other code" in toy.train()["standing"]


@pytest.mark.slow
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


@pytest.mark.slow
def test_other_data_that_spends_the_same_thing_ends_a_plans_confirmation(toy):
    toy.edit("toy_study/stages.py", '("label",))})', '("label",))}, {"spends": ["a wording"]})')
    toy.train("data.seed=1")
    assert "opened its labels first" in toy.train()["standing"]


STAGES, PLAN = SumsLab.STAGES, SumsLab.PLAN


def is_shut(report):
    return "stay shut" in report["standing"] and "total" not in report["metrics"]


def test_another_verdict_from_an_edited_rule_is_exploratory_and_the_first_report_stays(sums):
    first = sums.train()
    sums.set("rule", 0.25)
    same = sums.json("report")
    assert same["confirmatory"]
    assert "analysis has been edited" in same["standing"]
    sums.set("rule", 1)
    other = sums.json("report")
    assert (other["verdicts"], other["confirmatory"]) == ({"large": "supported"}, False)
    assert "'large' was not supported when its labels were first opened" in other["standing"]
    assert (
        json.loads(Path(first["dir"], "report.json").read_text())["verdicts"] == first["verdicts"]
    )


def test_other_numbers_from_an_edited_analysis_and_another_verdict_from_new_code_are_too(sums):
    sums.train()
    sums.edit("sums_study/analysis.py", '{"total": total}', '{"total": total + 1}')
    assert "'total' was 0 when" in sums.json("report")["standing"]
    sums.edit("sums_study/analysis.py", '{"total": total + 1}', '{"total": total}')
    sums.set("train", 1)
    assert not sums.train()["confirmatory"]


def test_a_changed_default_makes_another_plan_and_a_new_unused_threshold_does_not(sums):
    plan = sums.train()["provenance"]["Plan"]
    sums.edit("sums_study/settings.py", "    slack", "    later: int = 1\n    slack")
    report = sums.json("report")
    assert (report["confirmatory"], report["provenance"]["Plan"]) == (True, plan)
    sums.set("slack", 0.1)
    assert "another plan" in sums.json("report")["standing"]


TABLES = {
    "the same": "test",
    "a new column": "test.assign(noise=stream(data.seed, 'noise').random(12))",
    "shuffled": "test.sample(frac=1, random_state=data.seed).assign(row=range(12))",
    "renamed and retyped": "test.rename(columns={'x': 'input'}).astype(float)",
    "a part": "test[1:]",
}


@pytest.mark.slow
@pytest.mark.parametrize("table", TABLES)
def test_labels_stay_spent_under_another_seed_rate_and_table(sums, table):
    sums.edit(PLAN, "public: false", "public: true")
    assert sums.train()["confirmatory"]
    sums.set("seed", 101)
    sums.edit(STAGES, "Split(test,", f"Split({TABLES[table]},")
    assert "opened its labels first" in sums.train()["standing"]


def test_labels_stay_spent_under_the_same_seed_whatever_the_generator_does(sums):
    sums.train()
    sums.set("yaml", 1)
    sums.edit(STAGES, '"x").integers', '"y").integers')
    assert "opened its labels first" in sums.train()["standing"]


@pytest.mark.slow
def test_a_fixed_test_set_stays_shut_under_a_development_seed(sums):
    sums.edit(PLAN, "public: false", "public: true")
    assert is_shut(sums.train("data.seed=1"))
    assert sums.train()["confirmatory"]
    assert "total" in sums.train("data.seed=1")["metrics"]


def test_balanced_designs_of_other_seeds_are_other_labels():
    def table(seed):
        rng = np.random.default_rng(seed)
        columns = {
            name: rng.permuted(np.tile(np.arange(8), (2, 4)), axis=1).ravel() for name in "ab"
        }
        columns |= {"id": np.arange(64), "label": np.repeat([0, 1], 32)}
        names = {"label": labels.SEALED}
        return pd.DataFrame(
            {
                names.get(k, labels.OPEN) + k: labels._hash_column(pd.Series(v))
                for k, v in columns.items()
            }
        )

    assert labels.same_labels(table(0), table(0))
    assert not labels.same_labels(table(0), table(1))


@pytest.mark.slow
@pytest.mark.parametrize("declared", ["", "  labels_follow_seed: true\n"])
def test_a_plans_labels_are_shut_to_a_run_from_any_folder_and_when_it_sweeps_its_seed(
    sums, declared
):
    sums.edit(PLAN, "  claims:", f"{declared}  claims:")
    copy = sums.source / "conf/experiment/elsewhere/copy.yaml"
    copy.parent.mkdir()
    text = (sums.source / PLAN).read_text()
    copy.write_text(text.replace("seed: 100", "seed: 7").replace('"0,1"', '0, data.seed: "8,9"'))
    assert is_shut(sums.train("experiment=elsewhere/copy", "data.seed=100"))
    assert "those of elsewhere/copy" in sums.train("data.seed=9")["standing"]
    assert not (sums.root / "ledger").exists()


def test_two_dicts_for_one_key_are_merged_and_one_that_a_grid_would_undo_is_refused(sums):
    sums.train("data={seed:1}", "data={public:false}")
    assert Ledger.of(sums.root, "sums").openings()[0]["seeds"] == [1]
    sums.edit(PLAN, '"0,1"', '0, data.seed: "8,9"')
    assert "Set it as data.seed=" in sums("run", "data={seed:1}", status=2).err


def test_spent_labels_open_for_a_departure_from_an_edited_plan(sums):
    sums.train()
    sums.set("threshold", 0.7)
    report = sums.json("report", "seed=0")
    assert ("total" in report["metrics"], report["confirmatory"]) == (True, False)


@pytest.mark.slow
def test_a_second_try_keeps_and_lists_the_first(sums):
    first, archive = sums.train(), Path(sums.json("export")[0]["archive"])
    files = {archive.read_bytes(), Path(first["dir"], "report.html").read_bytes()}
    sums.set("seed", 101)
    second = sums.train()
    sums("export"), sums("export"), sums("report")
    assert second["confirmatory"]
    assert f"plan {first['provenance']['Plan']} on" in second["standing"]
    assert "(large not supported)" in second["standing"]
    kept = [*sums.root.rglob("earlier/*.zip"), *sums.root.rglob("earlier/*/report.html")]
    assert sorted(path.read_bytes() for path in kept) == sorted(files)


@pytest.mark.slow
def test_a_plan_that_declares_itself_exploratory_confirms_nothing_and_guards_nothing(sums):
    draft = sums.source / "conf/experiment/sums/draft.yaml"
    draft.write_text((sums.source / PLAN).read_text() + "exploratory: true\n")
    assert is_shut(sums.train("experiment=sums/draft"))
    draft.write_text(draft.read_text().replace("seed: 100", "seed: 1"))
    assert "total" in sums.train("data.seed=1")["metrics"]
    assert "declares itself exploratory" in sums.train("experiment=sums/draft")["standing"]


@pytest.mark.parametrize(
    "table",
    [
        "test.assign(x=(test['x'] - data.seed) / 3)",
        "test.assign(x=range(12))[: 11 if data.seed == 1 else 12]",
    ],
)
def test_a_fixed_test_set_stays_shut_when_it_is_rescaled_or_known_only_by_its_order(sums, table):
    sums.edit(PLAN, "public: false", "public: true")
    sums.edit(STAGES, "Split(test,", f"Split({table},")
    assert is_shut(sums.train("data.seed=1"))


def test_a_confirmatory_table_is_kept_when_only_its_presentation_is_edited(sums):
    folder = Path(sums.train()["dir"])
    table = (folder / "tables/main.csv").read_bytes()
    sums.edit("sums_study/analysis.py", "str(findings.metrics)", "'other'")
    sums("report"), sums("report")
    assert [path.read_bytes() for path in folder.glob("earlier/*/tables/main.csv")] == [table]
