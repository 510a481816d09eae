"""Sending each report as one W&B run, along with any cell that the logger has not seen yet."""

import math

from common.experiment.compose import Experiment
from common.reporting.document import Report
from common.store.history import read_history
from common.tracking.runs import Tracker, WandbRun


def publish(experiment: Experiment, report: Report) -> None:
    """Online, this only hands the runs to the sender. The command waits once, at its end."""
    tracker = Tracker(experiment.options, experiment.name)
    for cell, finished in zip(experiment.cells, report.runs, strict=True):
        tracked = tracker.open(cell, finished.run.manifest["token"])
        if tracked.wanted:
            for row in read_history(finished.run):
                tracked.log({key: value for key, value in row.items() if not math.isnan(value)})
            tracked.close(finished.run)
        if tracker.active and isinstance(tracked, WandbRun):
            with tracker.guarded():
                for file in tracker.folder.unsynced(f"{tracked.identifier}-module"):
                    tracker.sync(file)
    if tracker.active:
        with tracker.guarded():
            tracker.folder.skip_old_segments()
            _send_report(tracker, experiment, report)


def _send_report(tracker: Tracker, experiment: Experiment, report: Report) -> None:
    summary = report.summary()
    results = summary["metrics"] | {f"verdict/{k}": v for k, v in summary["verdicts"].items()}
    tokens = [finished.run.manifest["token"] for finished in report.runs]
    identifier, sent = tracker.identifier(report.identity, report.confirmatory, results, tokens)
    if sent:
        return
    config = {key: summary[key] for key in ("experiment", "confirmatory", "standing")}
    study = experiment.study.name
    upload = tracker.upload(
        identifier,
        name="report" if report.confirmatory else f"exploratory report {report.identity}",
        job_type="report",
        tags=[study],
        config=config | {"study": study, "overrides": experiment.overrides},
    )
    upload.results, upload.exit_code = results, 0
    for table in report.document.tables:
        upload.tables[f"table/{table.name}"] = [*table.columns], [[*row] for row in table.rows]
    for figure in report.document.figures:
        path = report.folder / "figures" / f"{figure.name}.png"
        upload.figures[f"figure/{figure.name}"] = str(path), figure.title
    tracker.deliver(upload)
