from common.reporting.document import Document, Table
from common.reporting.findings import Findings, Outcome, Verdict


def analyse(grid, plan):
    in_rule = 0
    grid.labelled(grid.runs[-1].data, "test")
    totals = [run.predictions()["total"][0] for run in grid.runs if run.recipe.condition == "one"]
    total = sum(totals) / len(totals)
    outcome = Outcome.of(total + in_rule > plan.threshold + plan.slack)
    return Findings({"total": total}, {"large": Verdict("It is large", outcome, "")})


def report(findings):
    return Document("Sums", [Table("main", "Total", ["Total"], [[str(findings.metrics)]], "")])
