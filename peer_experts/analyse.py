"""The study's `analyse`: each graph's metrics, the checks of its gate, and the verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from common.results import Findings, FinishedGrid, Outcome, Verdict, against_chance, interval
from peer_experts.plan import Plan
from peer_experts.recipe import BASELINES, Stage
from peer_experts.results.intervals import interval_over
from peer_experts.results.scores import ANSWER_COLUMNS, ScoredGraph, scored_graphs

# The columns that each kind of interval resamples.
UNITS = {"people": ("name",), "wordings": ("wording",), "both": ("name", "wording")}


@dataclass(frozen=True)
class Check:
    """One condition of the gate, as a row of the report."""

    name: str
    rule: str
    measured: str
    passed: bool


@dataclass(frozen=True)
class Assessment:
    """One graph, with its metrics and its gate."""

    label: str  # empty where the experiment has one graph
    graph: ScoredGraph
    metrics: Mapping[str, float]
    checks: Sequence[Check]  # empty if development kept the final from being asked


@dataclass(frozen=True)
class PeerFindings(Findings):
    assessments: Sequence[Assessment]
    plan: Plan

    def unit_scores(self) -> pd.DataFrame:
        """For each wording, how many of its questions each answerer got right."""
        asked = pd.concat(
            assessment.graph.known(split).assign(label=assessment.label, split=split, questions=1)
            for assessment in self.assessments
            for split in assessment.graph.splits
        )
        counts = asked.columns.intersection(["questions", *ANSWER_COLUMNS, *BASELINES])
        return asked.groupby(["label", "split", "field", "wording"], as_index=False)[counts].sum()


def analyse(grid: FinishedGrid, plan: Plan) -> PeerFindings:
    graphs, assessments = scored_graphs(grid), []
    for graph in graphs:
        label = "/".join(map(str, graph.runs[Stage.FINAL].axes.values())) * (len(graphs) > 1)
        metrics = _metrics(graph, plan)
        checks = _checks(graph, metrics) if "final" in graph.splits else []
        assessments.append(Assessment(label, graph, metrics, checks))
    return PeerFindings(
        {
            f"{a.label}/{name}".lstrip("/"): value
            for a in assessments
            for name, value in a.metrics.items()
        },
        _verdicts(assessments, plan),
        assessments,
        plan,
    )


def _metrics(graph: ScoredGraph, plan: Plan) -> dict[str, float]:
    metrics: dict[str, float] = {
        f"probe/{setting}/{kind}": count
        for setting, counts in graph.evidence(Stage.PROBE)["counts"].items()
        for kind, count in counts.items()
    }
    metrics["probe/total"] = graph.evidence(Stage.REPLAY)["total"]
    metrics["replay/same"] = graph.evidence(Stage.REPLAY)["same"]
    metrics["stored_parameters"] = sum(graph.evidence(Stage.PREPARED)["parameters"])
    metrics["expert/facts"] = graph.facts_learned
    metrics |= {f"parent/{skill}": float(accuracy) for skill, accuracy in graph.skills.items()}
    for split, rows in graph.splits.items():
        metrics |= {f"{split}/{name}": value for name, value in _split_metrics(rows, plan).items()}
    if "final" in graph.splits:
        final = graph.evidence(Stage.FINAL)
        metrics["final/seconds"] = sum(final["seconds"].values())
        metrics["final/answering_seconds"] = final["seconds"]["graph"]
        for kind in ("skills", "conversations"):
            metrics |= {f"retention/{kind}/{key}": count for key, count in final[kind].items()}
    return metrics


def _split_metrics(rows: pd.DataFrame, plan: Plan) -> dict[str, float]:
    """Counts, accuracy and intervals for the graded questions of one split."""
    known = rows.query("kind == 'known'")
    gain = known["graph"].astype(int) - known["parent_alone"]
    counts = {
        "total": len(known),
        "wordings": known["wording"].nunique(),
        "correct": known["graph"].sum(),
        "expert_alone": known["expert_alone"].sum(),
        "parent_alone": known["parent_alone"].sum(),
        "interpretations": known["understood"].sum(),
        "errors/interpreter": (known["blame"] == "interpreter").sum(),
        "errors/expert": (known["blame"] == "expert").sum(),
        "declined": known["declined"].sum(),
    }
    baselines = [name for name in BASELINES if name in rows]
    counts |= {name: known[name].sum() for name in baselines}
    for kind, unknown_rows in rows.query("kind != 'known'").groupby("kind"):
        counts |= {
            f"{kind}/total": len(unknown_rows),
            f"{kind}/answered": (~unknown_rows["declined"]).sum(),
            **{f"{kind}/{b}/answered": unknown_rows[f"{b}/answered"].sum() for b in baselines},
        }
    metrics: dict[str, float] = {name: int(count) for name, count in counts.items()}
    metrics["accuracy"], metrics["gain"] = float(known["graph"].mean()), float(gain.mean())
    metrics["gain_low"], metrics["gain_high"] = interval_over(gain, known, UNITS["people"], plan)
    for name, units in UNITS.items():
        low, high = interval_over(known["graph"], known, units, plan)
        metrics |= {f"accuracy/{name}/low": low, f"accuracy/{name}/high": high}
    return metrics


def _checks(graph: ScoredGraph, metrics: Mapping[str, float]) -> list[Check]:
    gate, final = graph.recipe.gate, graph.evidence(Stage.FINAL)
    accuracy, gain, seconds = (
        metrics[f"final/{key}"] for key in ("accuracy", "gain_low", "seconds")
    )

    def retained(kind: str, rule: str) -> Check:
        measured = "{same}/{total}".format(**final[kind])
        return Check(kind, rule, measured, final[kind]["same"] == final[kind]["total"])

    return [
        Check(
            "accuracy", f"at least {gate.accuracy}", f"{accuracy:.4f}", accuracy >= gate.accuracy
        ),
        Check(
            "gain", f"lower bound over people above {gate.gain}", f"{gain:.4f}", gain > gate.gain
        ),
        retained("skills", "the parent's outputs, token for token"),
        retained("conversations", "the parent's losses, bit for bit"),
        Check(
            "independence",
            "the parent answers as before once the expert has exited",
            "yes" if final["independent"] else "no",
            final["independent"],
        ),
        Check(
            "time", f"at most {gate.seconds:,.0f} s", f"{seconds:,.0f} s", seconds <= gate.seconds
        ),
    ]


def _verdicts(assessments: Sequence[Assessment], plan: Plan) -> dict[str, Verdict]:
    claims = {"gate": "The graph answers new wordings, and the parent is unchanged"}
    if plan.aim is not None:
        claims["aim"] = f"It answers at least {plan.aim} of the final"
    for assessment in assessments:
        if objections := assessment.graph.evidence(Stage.DEVELOPMENT)["objections"]:
            reason = f"The final stayed shut: {'; '.join(objections)}."
            return {n: Verdict(claim, Outcome.NOT_EVALUABLE, reason) for n, claim in claims.items()}

    def verdict(name: str, outcome: Outcome, detail: str) -> Verdict:
        scores = (
            "{final/correct}/{final/total}".format_map(assessment.metrics)
            for assessment in assessments
        )
        return Verdict(claims[name], outcome, f"Final: {', '.join(scores)}.{detail}")

    failed = [
        *dict.fromkeys(
            c.name for assessment in assessments for c in assessment.checks if not c.passed
        )
    ]
    detail = f" Failed: {', '.join(failed)}." if failed else " Every check passed."
    verdicts = {"gate": verdict("gate", Outcome.of(not failed), detail)}
    if plan.aim is not None:
        low, high = map(min, zip(*(_bounds(a.metrics, plan) for a in assessments), strict=True))
        detail = f" Its interval over people and wordings is {interval(low, high)}."
        verdicts["aim"] = verdict("aim", Outcome.of_aim(plan.aim, low, high), detail)
    return verdicts


def _bounds(metrics: Mapping[str, float], plan: Plan) -> tuple[float, float]:
    """The bootstrap's interval, widened to Wilson's: with no error, the first is a single point."""
    counts = int(metrics["final/correct"]), int(metrics["final/total"])
    (wilson,) = against_chance([counts], plan.level)
    low, high = (metrics[f"final/accuracy/both/{bound}"] for bound in ("low", "high"))
    return min(low, wilson.low), max(high, wilson.high)
