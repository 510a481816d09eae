"""Sending the report as one W&B run, along with any cell that the logger has not seen yet."""

import math

from common.experiment.compose import Experiment
from common.files import write_bytes
from common.reporting.document import Report
from common.tracking.runs import Tracker
from common.tracking.session import import_wandb


def publish(experiment: Experiment, report: Report) -> None:
    tracker = Tracker(experiment.options, experiment.name)
    for cell, finished in zip(experiment.cells, report.runs, strict=True):
        tracked = tracker.open(cell, finished.run.manifest["token"])
        if tracked.wanted:
            for row in finished.history().to_dict("records"):
                tracked.log(
                    {str(key): value for key, value in row.items() if not math.isnan(value)}
                )
            tracked.close(finished.run)
    if tracker.active:
        with tracker.guarded():
            _send_report(tracker, experiment, report)


def _send_report(tracker: Tracker, experiment: Experiment, report: Report) -> None:
    summary = report.summary()
    results = summary["metrics"] | {f"verdict/{k}": v for k, v in summary["verdicts"].items()}
    tokens = [finished.run.manifest["token"] for finished in report.runs]
    identifier = tracker.identifier(report.identity, report.confirmatory, results, tokens)
    if tracker.receipt(identifier).exists():
        return
    config = {key: summary[key] for key in ("experiment", "confirmatory", "standing")}
    study = experiment.study.name
    with tracker.start(
        identifier,
        name="report" if report.confirmatory else f"exploratory report {report.identity}",
        job_type="report",
        tags=[study],
        config=config | {"study": study, "overrides": experiment.overrides},
    ) as run:
        wandb = import_wandb()
        tables = {
            f"table/{table.name}": wandb.Table([*table.columns], [[*row] for row in table.rows])
            for table in report.document.tables
        }
        figures = {
            f"figure/{figure.name}": wandb.Image(
                str(report.folder / "figures" / f"{figure.name}.png"), caption=figure.title
            )
            for figure in report.document.figures
        }
        run.log(results | tables | figures)
    write_bytes(tracker.receipt(identifier), b"")
