"""Showing the recorded result of a plan beside a new run of it."""

from collections.abc import Sequence
from dataclasses import replace

from common.experiment.compose import Experiment
from common.experiment.recorded import recorded
from common.files import digest
from common.reporting.document import Report, Table
from common.store.finished import FinishedRun


def trainings_of(runs: Sequence[FinishedRun]) -> str:
    """A hash that tells these very runs from another training of the same cells."""
    return digest(sorted(str(finished.run.manifest.get("token")) for finished in runs))[:12]


def beside_recorded(report: Report, experiment: Experiment) -> Report:
    """The report, with the recorded result if other runs of the same plan gave one."""
    record = recorded(experiment.compose, experiment.name)
    if not record or not experiment.is_plan_of(record):
        return report
    if record["trainings"] == trainings_of(report.runs):
        return report
    ours, theirs = report.summary()["verdicts"], record["verdicts"]
    others = [f"{k} was {v.replace('_', ' ')}" for k, v in theirs.items() if ours.get(k) != v]
    sentence = f"It is a replication of the result recorded at commit {record['commit']}"
    if others:
        sentence += f", where {', '.join(others)}"
    elif theirs:
        sentence += ", and has the same verdicts"
    table = Table(**record["main_table"])
    origin = f"These figures are from {record['hardware']}, and were not measured by this run."
    return replace(
        report,
        standing=f"{report.standing} {sentence}.",
        recorded=replace(table, name="recorded", title="The recorded result", note=origin),
    )
