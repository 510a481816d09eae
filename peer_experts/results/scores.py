"""Each graph's finished runs, with every answer graded and every error attributed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from common.results import FinishedGrid, FinishedRun
from common.study import Recipe, WithheldError, digest
from peer_experts.data.grading import right_answers, right_interpretations
from peer_experts.data.lessons import answer_value
from peer_experts.recipe import BASELINES, GraphRecipe, Stage

# For each of the three answerers, the column of the predictions that holds its answers.
ANSWER_COLUMNS = {"graph": "text", "expert_alone": "expert_alone", "parent_alone": "parent_alone"}


@dataclass(frozen=True)
class ScoredGraph:
    recipe: GraphRecipe
    runs: Mapping[str, FinishedRun]  # `parent`, `expert`, and each `Stage`
    splits: Mapping[str, pd.DataFrame]  # development, and the final if it was opened

    def evidence(self, stage: str) -> dict[str, Any]:
        return self.runs[stage].evidence

    def known(self, split: str) -> pd.DataFrame:
        """The split's questions about facts that the directory holds."""
        return self.splits[split].query("kind == 'known'")

    @property
    def facts_learned(self) -> float:
        """The fraction of facts that the expert knew in the trained wording at its last step."""
        return float(self.runs["expert"].history()["score/facts"].iloc[-1])

    @property
    def skills(self) -> pd.Series:
        """The parent's accuracy on each skill."""
        run = self.runs[Stage.PREPARED]
        rows = run.data.read("skills").merge(run.predictions(), on="example")
        return (rows["text"] == rows["answer"]).groupby(rows["skill"], sort=False).mean()


def scored_graphs(grid: FinishedGrid) -> list[ScoredGraph]:
    graphs, by_recipe = [], {digest(run.recipe.plain()): run for run in grid.runs}
    for final in grid.runs:
        if isinstance(final.recipe, GraphRecipe) and final.recipe.stage is Stage.FINAL:
            runs = _stages(final, by_recipe)
            development = runs[Stage.DEVELOPMENT]
            splits = {"development": _graded(development, development.data.read("development"))}
            if final.evidence["opened"]:
                splits["final"] = _graded(final, grid.labelled(final.data, "final"))
            graphs.append(ScoredGraph(final.recipe, runs, splits))
    return graphs


def _stages(final: FinishedRun, by_recipe: Mapping[str, FinishedRun]) -> dict[str, FinishedRun]:
    """The runs that led to `final`, by stage. All must have served the same stored graph."""
    stages = {Stage.FINAL.value: final}
    recipe: Recipe | None = final.recipe
    while recipe and (recipe := recipe.parent()):
        stages[recipe.condition] = by_recipe[digest(recipe.plain())]
    record = stages[Stage.PREPARED].evidence["record"]
    for stage in stages.values():
        if stage.evidence.get("record", record) != record:
            raise WithheldError(
                f"{stage.run.name} served another prepared graph. {stage.run.remedy}"
            )
    return stages


def _graded(run: FinishedRun, labels: pd.DataFrame) -> pd.DataFrame:
    """The run's predictions with their labels, and whether each answerer was right.

    `blame` says whether each of the graph's errors was the interpreter's or the expert's.
    """
    rows = labels.merge(run.predictions(), on="example", validate="one_to_one")
    understood = right_interpretations(rows["read_name"], rows["read_field"], rows)
    for kind in BASELINES.keys() & rows.columns:  # A baseline that declines gives no value.
        rows[f"{kind}/answered"] = rows[kind].map(answer_value).notna()
        rows[kind] = right_answers(rows[kind], rows)
    rows = rows.assign(
        **{
            answerer: right_answers(rows[column], rows)
            for answerer, column in ANSWER_COLUMNS.items()
        }
    )
    blame = understood.map({True: "expert", False: "interpreter"}).where(~rows["graph"], "")
    return rows.assign(understood=understood, blame=blame, declined=rows["route"] == "declined")
