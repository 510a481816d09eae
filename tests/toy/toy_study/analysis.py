import statistics

from common.reporting.document import Document, Figure, Table
from common.reporting.findings import Findings, Outcome, Verdict


def analyse(grid, plan):
    scores = [
        ((run.predictions()["margin"] > 0) == grid.labelled(run.data, "test")["label"]).mean()
        for run in grid.runs
    ]
    accuracy = statistics.fmean(scores)
    outcome = Outcome.SUPPORTED if accuracy > plan.threshold else Outcome.NOT_SUPPORTED
    return Findings({"test/accuracy": accuracy}, {"learns": Verdict("It learns", outcome, "")})


def report(findings):
    accuracy = findings.metrics["test/accuracy"]
    table = Table(
        "main", "Accuracy", ["Split", "Accuracy"], [["test", f"{accuracy:.3f}"]], "A mean."
    )
    figure = Figure("bar", "Accuracy", "A mean.", (2, 2), lambda c: c.subplots().bar(0, accuracy))
    return Document("Toy", [table], [figure])
