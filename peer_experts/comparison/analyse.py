"""Joining each reader to each seed's expert, and grading the answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from common.results import Findings, FinishedGrid, FinishedRun
from common.study import UsageError
from peer_experts.comparison.recipe import ComparisonRecipe
from peer_experts.data.grading import right_answers, right_interpretations
from peer_experts.plan import Plan
from peer_experts.results.intervals import interval_over

UNKNOWN = ("unknown_person", "unknown_field")


class Method(NamedTuple):
    label: str
    reader: FinishedRun | None  # None where the expert gets each question as it came
    experts: Sequence[FinishedRun]  # one for each seed


@dataclass(frozen=True)
class Comparison(Findings):
    methods: Mapping[str, Method]
    plan: Plan

    def unit_scores(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"method": name, "seed": seed, "right": self.metrics[f"{name}/correct/{seed}"]}
            for name, method in self.methods.items()
            for seed in (run.recipe.seed for run in method.experts)
        )


def analyse(grid: FinishedGrid, plan: Plan) -> Comparison:
    methods = _methods(grid)
    rows = next(iter(methods.values())).experts[0].data.read("development")
    known = rows[rows["kind"] == "known"]
    metrics: dict[str, float] = {"total": len(known), "wordings": known["wording"].nunique()}
    metrics |= {f"{kind}/total": int((rows["kind"] == kind).sum()) for kind in UNKNOWN}
    for name, method in methods.items():
        metrics |= {f"{name}/{key}": value for key, value in _scores(method, rows, plan).items()}
    return Comparison(metrics, {}, methods, plan)


def _methods(grid: FinishedGrid) -> dict[str, Method]:
    cells = [(run, run.recipe) for run in grid.runs if isinstance(run.recipe, ComparisonRecipe)]
    experts = [(run, recipe) for run, recipe in cells if recipe.method == "expert"]
    plain = [run for run, recipe in experts if not recipe.paraphrases]
    methods = {}
    for run, recipe in cells:  # A reader's seed changes nothing, so any one of its runs will do.
        if recipe.method == "expert":
            seeds = [other for other, its in experts if its.condition == recipe.condition]
            methods[recipe.condition] = Method(recipe.label, None, seeds)
        elif plain:
            methods[recipe.condition] = Method(recipe.label, run, plain)
        else:
            raise UsageError(
                f"{recipe.condition} needs the condition expert_alone to answer for it."
            )
    return methods


def _scores(method: Method, rows: pd.DataFrame, plan: Plan) -> dict[str, float]:
    known, asked, scores = rows["kind"] == "known", rows["question"], dict[str, float]()
    if method.reader:
        read = rows[["example"]].merge(method.reader.predictions(), on="example")
        understood = right_interpretations(read["read_name"], read["read_field"], rows)
        asked = read["read_asked"]
        scores["interpretations"] = int(understood[known].sum())
        scores["seconds"] = method.reader.evidence["seconds"]
    scores |= {
        f"{kind}/answered": int((asked[rows["kind"] == kind] != "").sum()) for kind in UNKNOWN
    }
    right = pd.DataFrame(
        {run.recipe.seed: right_answers(_replies(run, asked), rows) for run in method.experts}
    )[known]
    scores |= {f"correct/{seed}": int(count) for seed, count in right.sum().items()}
    low, high = interval_over(right.mean(axis=1), rows[known], ("name", "wording"), plan)
    return scores | {"accuracy": float(right.to_numpy().mean()), "low": low, "high": high}


def _replies(expert: FinishedRun, asked: pd.Series) -> pd.Series:
    """A rewriting with any other name, such as a part of the right one, gets no reply."""
    pairs = expert.predictions().explode(["prompts", "replies"])
    return asked.map(dict(zip(pairs["prompts"], pairs["replies"], strict=True))).fillna("")
