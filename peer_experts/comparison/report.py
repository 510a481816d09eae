"""The comparison's table."""

from common.results import ABSENT, Document, Table, interval, number
from peer_experts.comparison.analyse import UNKNOWN, Comparison


def report(findings: Comparison) -> Document:
    metrics, rows = findings.metrics, []
    for name, method in findings.methods.items():
        counts = [metrics[f"{name}/correct/{run.recipe.seed}"] for run in method.experts]
        rows.append(
            [
                method.label,
                str(metrics.get(f"{name}/interpretations", ABSENT)),
                ", ".join(map(str, counts)),
                number(metrics[f"{name}/accuracy"]),
                interval(metrics[f"{name}/low"], metrics[f"{name}/high"]),
                *(f"{metrics[f'{name}/{k}/answered']}/{metrics[f'{k}/total']}" for k in UNKNOWN),
            ]
        )
    columns = ["Method", "Read rightly", "Right, by seed", "Accuracy", "Interval"]
    columns += ["Strangers answered", "Absent fields answered"]
    note = (
        f"Counts are of {metrics['total']} development questions in {metrics['wordings']} "
        "wordings. Accuracy is the mean over the expert's seeds, with a "
        f"{findings.plan.level:.0%} percentile interval over people and wordings. Every reader is "
        "joined to the same experts."
    )
    remark = (
        "The two classifiers and the expert on paraphrases learn from labelled wordings of these "
        "fields, though from none that is asked here. The interpreters do not."
    )
    table = Table("methods", "Right answers to identical questions", columns, rows, note)
    return Document("Ways of reading a question, compared", [table], [], [remark])
