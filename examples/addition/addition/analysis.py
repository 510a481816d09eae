"""Analyse and report. A change here retrains nothing."""

from dataclasses import dataclass

import pandas as pd

from addition.settings import Plan
from common.results import (
    Document,
    Findings,
    FinishedGrid,
    Outcome,
    Table,
    Verdict,
    curve_figure,
    mean_interval,
)


@dataclass(frozen=True)
class Results(Findings):
    curves: list[dict]  # the test accuracy of each snapshot


def analyse(grid: FinishedGrid, plan: Plan) -> Results:
    scores, curves = pd.DataFrame(columns=["shared_table", "two_tables"], dtype=float), []
    for run in grid.runs:
        sums = grid.labelled(run.data, "test")["sum"]
        right = run.by_split()["test"]["answer"] == sums
        scores.loc[run.recipe.seed, run.recipe.condition] = right.mean()
        for step in run.snapshots:
            right = run.by_split(step)["test"]["answer"] == sums
            curves.append({**run.axes, "step": step, "accuracy": right.mean()})
    metrics = {f"accuracy/{name}": float(mean) for name, mean in scores.mean().dropna().items()}
    gains = (scores["shared_table"] - scores["two_tables"]).dropna()
    outcome, reason = Outcome.NOT_EVALUABLE, f"It needs {plan.min_seeds} paired seeds."
    if len(gains) >= plan.min_seeds:
        low, high = metrics["gain/low"], metrics["gain/high"] = mean_interval(gains, 0.95)
        outcome = Outcome.NOT_SUPPORTED if high <= plan.margin else Outcome.INCONCLUSIVE
        outcome = Outcome.SUPPORTED if low > plan.margin else outcome
        reason = f"It gains between {low:.3f} and {high:.3f} over {len(gains)} seeds."
    return Results(metrics, {"sharing": Verdict("One table beats two", outcome, reason)}, curves)


def report(findings: Results) -> Document:
    rows = [[name, f"{value:.4f}"] for name, value in findings.metrics.items()]
    note = "Means over seeds (the unit), and the 95% paired t interval of the gain."
    table = Table("main", "Withheld orders", ["Metric", "Value"], rows, note)
    if not findings.curves:
        return Document("Sums", [table])
    figure = curve_figure("curves", "Test accuracy", pd.DataFrame(findings.curves), "accuracy")
    return Document("Sums", [table], [figure])
