import csv
import io
import shutil
import subprocess
from pathlib import Path

import pytest

from common.reporting.document import Table
from common.reporting.findings import Outcome
from common.reporting.formats import as_csv, as_latex, as_macros, as_markdown

NASTY = r"[a_b] & 5% \input{x} $#~^ <b>|"
TABLE = Table(
    "t", NASTY, ["Name", "Value"], [[NASTY, "-0.5"], ["=1+1", "+0.25"], ["[x]", "–"]], NASTY
)


def test_text_stays_text_in_csv_and_markdown():
    assert [*csv.reader(io.StringIO(as_csv(TABLE)))][1:3] == [[NASTY, "-0.5"], ["'=1+1", "+0.25"]]
    assert r"| [a_b] \& 5% \\input{x} $#~^ \<b>\| | -0.5 |" in as_markdown(TABLE)


def test_text_stays_text_in_html(toy):
    toy.edit("toy_study/analysis.py", '"It learns"', '"<script>alert(1)</script>"')
    page = Path(toy.train()["dir"], "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    order = ['class="answer"', "data:image/png", 'id="table-', "Verdicts", "Provenance"]
    assert sorted(order, key=page.index) == order


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_tables_and_macros_compile(tmp_path):
    macros = as_macros("a/b", {"h1/p": 3e-7, "x_y": -0.5, "x/y": 2, NASTY: 1.0})
    body = as_latex(TABLE, "a/b_c") + r"\ABHOneP\ABXY\ABXYAgain"
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    (tmp_path / "paper.tex").write_text(
        f"{preamble}\n{macros}\\begin{{document}}\n{body}\n\\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


def test_an_aim_is_decided_by_its_interval():
    outcomes = [Outcome.of_aim(0.9, low, low + 0.05) for low in (0.8, 0.88, 0.9)]
    assert outcomes == ["not_supported", "inconclusive", "supported"]
