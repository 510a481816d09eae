"""Analyse and report. A change here retrains nothing."""

import pandas as pd

from addition.settings import Plan
from common.results import Document, Findings, FinishedGrid, Outcome, Table, Verdict, mean_interval


def analyse(grid: FinishedGrid, plan: Plan) -> Findings:
    scores = pd.DataFrame(columns=["shared_table", "two_tables"], dtype=float)
    for run in grid.runs:
        rows = grid.labelled(run.data, "test").merge(run.predictions(), on="example")
        scores.loc[run.recipe.seed, run.recipe.condition] = (rows["answer"] == rows["sum"]).mean()
    metrics = {f"accuracy/{name}": float(mean) for name, mean in scores.mean().dropna().items()}
    gains = (scores["shared_table"] - scores["two_tables"]).dropna()
    outcome, reason = Outcome.NOT_EVALUABLE, f"It needs {plan.min_seeds} paired seeds."
    if len(gains) >= plan.min_seeds:
        low, high = metrics["gain/low"], metrics["gain/high"] = mean_interval(gains, 0.95)
        outcome = Outcome.NOT_SUPPORTED if high <= plan.margin else Outcome.INCONCLUSIVE
        outcome = Outcome.SUPPORTED if low > plan.margin else outcome
        reason = f"It gains between {low:.3f} and {high:.3f} over {len(gains)} seeds."
    return Findings(metrics, {"sharing": Verdict("One table beats two", outcome, reason)})


def report(findings: Findings) -> Document:
    rows = [[name, f"{value:.4f}"] for name, value in findings.metrics.items()]
    note = "Means over seeds (the unit), and the 95% paired t interval of the gain."
    return Document("Sums", [Table("main", "Withheld orders", ["Metric", "Value"], rows, note)])
