import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from common.experiment.composer import CONFIGS
from common.experiment.library import experiment
from tests.lab import TINY_OPM, TINY_OWNER_FIELD, tiny_experts

CHECKOUT = CONFIGS.parent
EXPERIMENTS = sorted(f"{p.parent.name}/{p.stem}" for p in CONFIGS.glob("experiment/*/*.yaml"))
TINY = {
    "opm": TINY_OPM,
    "transfer_placebo": ("trainer.max_steps=2",),
    "owner_field": TINY_OWNER_FIELD,
}
SMALLER = {
    "transfer_placebo/transfer": ["data.lessons=5"],
    "peer_experts/quick": ["graph.probed=[parent/once]"],
    "peer_experts/paper": ["graph.probed=[original/once]"],
    "peer_experts/improved": ["data.development.unknown=1"],
    "peer_experts/typed": ["data.development.unknown=1"],
    "peer_experts/methods": ["data.development.unknown=1"],
    "opm/pilot": ["condition=opm_shared,proc_clone", "trainer.lr=1e-3"],
    "opm/unaided": ["data.examples={interpolation:2,recombination:4,renderer:1,structural:1}"],
    "opm/controls": ["trainer.lr=1e-3"],
    "owner_field/paper": ["coverage=8"],
    "opm/coverage": ["coverage=48", "condition=opm_shared"],
    "owner_field/repair": ["data.hard=3"],
    "owner_field/diagnosis": ["data.inspected=32"],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_experiment_runs_at_a_tiny_scale_and_gives_its_claims(lab, llama, name):
    declared = experiment(f"experiment={name}")
    by_study = TINY | {"peer_experts": tiny_experts(llama)}
    tiny = (*by_study[declared.study.name], *SMALLER.get(name, ()))
    if name in ("peer_experts/typed", "peer_experts/methods"):
        tiny += (f"graph.baseline_encoder={llama}",)
    line = (f"experiment={name}", "seed=0", "data.seed=1", *tiny)
    report = lab.train(*line)
    assert report["verdicts"] == dict.fromkeys(declared.study.claims, "not_evaluable")
    assert not report["confirmatory"]
    assert Path(report["dir"], "report.html").exists()
    assert (lab.root / "ledger").exists() == (name != "opm/pilot" and "experts" not in name)
    scores = experiment(*line, f"root={lab.root}").findings().unit_scores()
    assert scores.select_dtypes("number").empty == (name == "opm/pilot")


@pytest.mark.slow
def test_every_experiment_has_a_make_target_and_a_data_seed_of_its_own():
    targets = subprocess.check_output(["make", "help"], cwd=CHECKOUT, text=True)
    assert set(re.findall(r"make table-(\S+)", targets)) == {
        n.replace("/", "-") for n in EXPERIMENTS
    }
    seeds = [experiment(f"experiment={name}").cells[-1].recipe.data.seed for name in EXPERIMENTS]
    assert len(set(seeds)) == len(EXPERIMENTS)


@pytest.mark.parametrize(
    ("name", "run"),
    [
        ("opm/quick", "proc_clone-seed5505-fcef59c3fca0"),
        ("transfer_placebo/paper", "target_placebo-seed15-19492132a8cc"),
        ("owner_field/paper", "arithmetic_small-seed20260922-c97092bee5ec"),
    ],
)
def test_stored_runs_keep_their_names(name, run):
    """A new setting needs a default in its class, or users' stores would seem empty."""
    assert experiment(f"experiment={name}").cells[-1].name == run


@pytest.mark.slow
def test_the_wheel_runs_from_another_folder_that_has_a_conf_package_of_its_own(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=CHECKOUT,
        check=True,
    )
    site, elsewhere = tmp_path / "site", tmp_path / "elsewhere"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    (elsewhere / "conf").mkdir(parents=True)
    (elsewhere / "conf" / "__init__.py").write_text("raise ImportError")
    check = f"assert composer.CONFIGS.parent.samefile({str(site)!r})"
    imports = "import sys; from common import cli; from common.experiment import composer"
    program = f"{imports}; {check}; sys.exit(cli.main())"
    line = [
        "run",
        "experiment=opm/quick",
        *TINY_OPM,
        "data.seed=1",
        "seed=0",
        "hydra.launcher.devices=[cpu:0]",
    ]
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run(
        [sys.executable, "-c", program, *line], cwd=elsewhere, env=environment, check=True
    )
    assert [*elsewhere.glob("outputs/reports/opm/quick/exploratory/*/report.html")]
