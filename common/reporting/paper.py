"""Several reports as one folder: an HTML index, and one LaTeX document with all that it needs."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import model_validator

from common.files import write_bytes
from common.locks import file_lock
from common.reporting.document import Report
from common.reporting.findings import Outcome
from common.reporting.folder import render_template
from common.reporting.formats import ABSENT, latex_text
from common.reporting.kept import EARLIER, SWEEPS
from common.settings import Settings


class Claim(Settings):
    published: str
    experiment: str
    verdict: str  # the name of the experiment's verdict on it
    scale: str


class Paper(Settings):
    title: str
    experiments: dict[str, tuple[str, ...]]  # with any overrides
    claims: tuple[Claim, ...]

    @model_validator(mode="after")
    def _claims_have_experiments(self) -> Self:
        if absent := [c.experiment for c in self.claims if c.experiment not in self.experiments]:
            raise ValueError(f"a claim names {absent[0]}, which is not among its experiments")
        return self


@dataclass(frozen=True)
class Entry:
    """A published claim beside our own verdict on it."""

    claim: Claim
    ours: str
    outcome: Outcome
    scale: str


def write_paper(paper: Paper, reports: Sequence[Report], folder: Path) -> tuple[Path, Path]:
    """Write the paper's folder, and return the paths of its HTML index and its LaTeX document."""
    by_name = {report.experiment: report for report in reports}
    entries = [_entry(claim, by_name[claim.experiment]) for claim in paper.claims]
    values = {"paper": paper, "entries": entries, "reports": reports, "tex": latex_text}
    texts = {
        name: render_template(f"{name}.jinja", **values) for name in ("index.html", "paper.tex")
    }
    with file_lock(folder / ".lock"):
        for report in reports:
            shutil.rmtree(folder / report.experiment, ignore_errors=True)
            skipped = shutil.ignore_patterns(".*", "exploratory", EARLIER, SWEEPS)
            shutil.copytree(report.folder, folder / report.experiment, ignore=skipped)
        for name, text in texts.items():
            write_bytes(folder / name, text.encode())
    return folder / "index.html", folder / "paper.tex"


def _entry(claim: Claim, report: Report) -> Entry:
    scale, overrides = claim.scale, report.provenance["Overrides"]
    if not report.confirmatory:  # with overrides, the declared scale may not be the one that ran
        scale = f"Exploratory. {scale if overrides == 'none' else f'Overrides: {overrides}'}"
    if verdict := report.findings.verdicts.get(claim.verdict):
        return Entry(claim, verdict.reason, verdict.outcome, scale)
    return Entry(claim, ABSENT, Outcome.NOT_EVALUABLE, scale)
