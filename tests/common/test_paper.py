import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from common.experiment.composer import CONFIGS
from common.experiment.library import experiment
from tests.lab import IN_PROCESS

PAPER = r"""
title: 50% of <b>$\alpha_1$ & more
experiments: {toy/circle: []}
claims:
  - {published: "It #learns {all}", experiment: toy/circle, verdict: learns, scale: Two seeds.}
"""


@pytest.mark.slow
def test_a_paper_runs_what_is_missing_and_sets_each_claim_beside_our_verdict(toy):
    (toy.source / "conf" / "paper").mkdir()
    (toy.source / "conf" / "paper" / "toy.yaml").write_text(PAPER)
    toy.fixed = toy.fixed[:1]
    files = toy.json("paper", "paper=toy", IN_PROCESS)
    page = Path(files["html"]).read_text()
    assert all(
        text in page for text in ("&lt;b&gt;", "It #learns {all}", ">supported<", "Two seeds")
    )
    assert Path(files["html"]).with_name("toy").joinpath("circle", "report.html").exists()
    toy("paper", "paper=toy", IN_PROCESS, "seed=0")
    assert "Two seeds" not in Path(files["html"]).read_text()
    if shutil.which("pdflatex"):
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
        subprocess.run(command, cwd=Path(files["tex"]).parent, check=True)


@pytest.mark.slow
def test_each_claim_of_the_laptop_paper_names_a_verdict_of_its_experiment():
    for claim in yaml.safe_load((CONFIGS / "paper" / "laptop.yaml").read_text())["claims"]:
        assert claim["verdict"] in experiment(f"experiment={claim['experiment']}").study.claims
