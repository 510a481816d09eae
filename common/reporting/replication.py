"""Showing the recorded result of a plan beside a new run of it."""

from collections.abc import Sequence
from dataclasses import replace

from common.experiment.compose import Experiment
from common.experiment.recorded import description_of, recorded
from common.reporting.document import Report, Table
from common.store.finished import FinishedRun


def trainings_of(runs: Sequence[FinishedRun]) -> list[str]:
    """Ids that tell these very runs from another training of the same cells."""
    return sorted(str(finished.run.manifest.get("token")) for finished in runs)


def beside_recorded(report: Report, experiment: Experiment) -> Report:
    """The report, with the recorded result if other runs of the same plan gave one."""
    record, trainings = recorded(experiment.compose, experiment.name), trainings_of(report.runs)
    if not record or not experiment.is_plan_of(record) or record["trainings"] == trainings:
        return report
    sentence = f"It is a replication of the {description_of(record)}"
    ours, theirs = report.summary()["verdicts"], record["verdicts"]
    others = [f"{k} was {v.replace('_', ' ')}" for k, v in theirs.items() if ours.get(k) != v]
    if others:
        sentence += f", where {', '.join(others)}"
    elif theirs:
        sentence += ", and has the same verdicts"
    if reused := len({*trainings} & {*record["trainings"]}):
        sentence += f". But {reused} of its {len(trainings)} runs are the recorded ones"
    table, origin = Table(**record["main_table"]), f"The {description_of(record)}."
    return replace(
        report,
        standing=f"{report.standing} {sentence}.",
        recorded=replace(table, name="recorded", title="The recorded result", note=origin),
    )
