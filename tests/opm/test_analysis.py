import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from common.experiment.library import experiment
from opm.results.effects import Effect
from opm.results.verdicts import decide_h1
from tests.lab import IN_PROCESS, TINY_OPM, Lab

QUICK = ("experiment=opm/quick", *TINY_OPM, "data.seed=1")


@pytest.mark.parametrize(
    ("low", "high", "seeds", "peers", "outcome"),
    [
        (0.021, 0.4, 5, (0.99, 0.99), "supported"),
        (0.021, 0.4, 5, (1.0, 1.0), "supported"),
        (0.021, 0.4, 4, (0.99, 0.99), "not_evaluable"),
        (0.021, 0.4, 5, (0.99, None), "not_evaluable"),
        (0.02, 0.4, 5, (0.99, 0.99), "inconclusive"),
        (0.3, 0.4, 5, (1.001, 0.99), "inconclusive"),
        (0.3, 0.4, 5, (0.99, 1.001), "inconclusive"),
        (-0.1, 0.02, 5, (0.99, 0.99), "not_supported"),
    ],
)
def test_h1_is_decided_by_the_rule(low, high, seeds, peers, outcome):
    scores = dict(
        zip(("opm_shared", "domain_generalist", "proc_untied"), (0.99, *peers), strict=True)
    )
    metrics = {f"accuracy/interpolation/{name}": value for name, value in scores.items() if value}
    effect = Effect(pd.Series([0.1] * seeds), low, high, None)
    assert decide_h1(effect, metrics, experiment("experiment=opm/quick").plan).outcome == outcome


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("quick"), *QUICK)
    return lab, lab.train()


@pytest.mark.slow
def test_the_reports_numbers_follow_from_the_stored_files(quick):
    lab, report = quick
    scores = {}
    for entry in lab.json("status"):
        labels = pd.read_parquet(Path(entry["data"], "sealed", "recombination.parquet"))
        rows = pd.read_parquet(Path(entry["dir"], "predictions.parquet"))
        rows = rows[rows["split"] == "recombination"].merge(labels, on="example")
        scores.setdefault(entry["cell"]["condition"], []).append(
            (rows["prediction"] == rows["label"]).mean()
        )
    metrics = report["metrics"]
    for name, values in scores.items():
        assert metrics[f"accuracy/recombination/{name}"] == pytest.approx(np.mean(values))
    for name in ("domain_generalist", "proc_untied", "proc_clone"):
        delta = np.mean(scores["opm_shared"]) - np.mean(scores[name])
        assert metrics[f"delta/{name}"] == pytest.approx(delta)
        assert metrics[f"delta/{name}/low"] < delta < metrics[f"delta/{name}/high"]
    assert {value for key, value in metrics.items() if key.endswith("/oracle_symbolic")} == {1}
    assert report["verdicts"]["h1"] in ("inconclusive", "not_supported")


@pytest.mark.slow
def test_the_report_has_its_tables_figures_and_macros(quick):
    folder = Path(quick[1]["dir"])
    names = {str(path.relative_to(folder)) for path in folder.rglob("*.*")}
    assert {f"tables/primary.{kind}" for kind in ("tex", "md", "csv")} <= names
    figures = experiment("experiment=opm/quick").study.figures
    assert {f"figures/{name}.{kind}" for name in figures for kind in ("pdf", "png")} <= names
    assert r"\OpmQuickDeltaDomainGeneralistLow" in (folder / "numbers.tex").read_text()
    primary = pd.read_csv(folder / "tables" / "primary.csv", index_col=0, dtype=str)
    assert primary["Published withheld"]["domain_generalist"] == "0.5716"


@pytest.mark.slow
def test_the_order_in_which_axes_are_typed_changes_no_number(quick):
    lab, report = quick
    conditions = "condition=proc_clone,proc_untied,domain_generalist,opm_shared,oracle_symbolic"
    again = lab.json("report", conditions, "seed=5505,4404,3303,2202,1101")
    assert again["metrics"] == pytest.approx(report["metrics"], abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    "subgrid",
    [
        "seed=1101",
        "condition=proc_clone",
        "condition=oracle_symbolic",
        "condition=opm_shared,proc_untied",
    ],
)
def test_part_of_the_grid_is_reported_without_a_verdict(quick, subgrid):
    assert quick[0].json("report", subgrid)["verdicts"]["h1"] == "not_evaluable"


@pytest.mark.slow
def test_training_works_with_the_sealed_files_removed(lab):
    lab.train(*QUICK, "condition=oracle_symbolic", "seed=0")
    shutil.rmtree(Path(lab.json("status", *QUICK)[0]["data"], "sealed"))
    grid = (*QUICK, "condition=opm_shared", "seed=0")
    assert "sealed" in lab("run", IN_PROCESS, *grid, status=1).err  # only the report needs them
    assert lab.states(*grid) == ["done"]
