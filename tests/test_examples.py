"""The tutorial's examples, from a copy outside the checkout."""

import shutil
from pathlib import Path

import pytest

from tests.lab import TINY_OPM

EXAMPLES = Path(__file__).parents[1] / "examples"


def installed(name, toy, monkeypatch):
    folder = shutil.copytree(EXAMPLES / name, toy.folder / name)
    monkeypatch.syspath_prepend(folder)
    toy.fixed = (f"--config-dir={folder / 'conf'}",)
    return folder


@pytest.mark.slow
def test_a_study_outside_the_checkout_gets_packs_sealing_and_a_verdict(toy, monkeypatch):
    installed("addition", toy, monkeypatch)
    orders = "experiment=addition/orders"
    assert toy.train(orders, "seed=0")["verdicts"] == {"sharing": "not_evaluable"}
    assert not (toy.root / "ledger").exists()
    report = toy.train(orders)
    assert (report["confirmatory"], report["verdicts"]) == (True, {"sharing": "supported"})
    curves = toy.grid(orders).findings().curves
    assert sorted({row["step"] for row in curves}) == [50, 100, 150, 200, 250, 300]
    last = [r["accuracy"] for r in curves if (r["condition"], r["step"]) == ("shared_table", 300)]
    assert sum(last) / 5 == pytest.approx(report["metrics"]["accuracy/shared_table"])
    assert Path(report["dir"], "figures/curves.png").exists()
    assert max(len(manifest["pack"]) for manifest in toy.manifests(orders)) > 1


@pytest.mark.slow
def test_a_condition_in_a_users_own_file_runs_and_stales_no_other(toy, monkeypatch):
    toy.source = installed("one_module", toy, monkeypatch)
    grid = (
        "experiment=opm/quick",
        *TINY_OPM,
        "data.seed=1",
        "condition=opm_shared,one_module",
        "seed=0",
    )
    assert "delta/one_module" in toy.train(*grid)["metrics"]
    toy.edit("one_module.py", "return 0", "return 1")
    assert toy.states(*grid) == ["done", "stale"]
    assert "has changed" in toy.json("report", *grid)["standing"]
