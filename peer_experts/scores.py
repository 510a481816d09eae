"""One graph's stages, with each answer marked and each error attributed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from common.results import FinishedGrid, FinishedRun
from common.study import Recipe, WithheldError, digest
from peer_experts.marking import answered, interpreted
from peer_experts.recipe import GraphRecipe, Stage

WAYS = {"graph": "text", "expert_alone": "expert_alone", "parent_alone": "parent_alone"}


@dataclass(frozen=True)
class ScoredGraph:
    recipe: GraphRecipe
    runs: Mapping[str, FinishedRun]  # `parent`, `expert`, and each `Stage`
    splits: Mapping[str, pd.DataFrame]  # development, and the final if it was opened

    def evidence(self, stage: str) -> dict[str, Any]:
        return self.runs[stage].evidence

    def known(self, split: str) -> pd.DataFrame:
        return self.splits[split].query("kind == 'known'")

    @property
    def facts_learned(self) -> float:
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
            splits = {"development": _marked(development, development.data.read("development"))}
            if final.evidence["opened"]:
                splits["final"] = _marked(final, grid.labelled(final.data, "final"))
            graphs.append(ScoredGraph(final.recipe, runs, splits))
    return graphs


def _stages(final: FinishedRun, by_recipe: Mapping[str, FinishedRun]) -> dict[str, FinishedRun]:
    stages = {Stage.FINAL.value: final}
    recipe: Recipe | None = final.recipe
    while recipe and (recipe := recipe.parent()):
        stages[recipe.condition] = by_recipe[digest(recipe.plain())]
    record = stages[Stage.PREPARED].evidence["record"]
    for each in stages.values():
        if each.evidence.get("record", record) != record:
            raise WithheldError(f"{each.run.name} served another prepared graph. {each.run.remedy}")
    return stages


def _marked(run: FinishedRun, labels: pd.DataFrame) -> pd.DataFrame:
    """A column of right answers for each way, and `blame` for each of the graph's errors."""
    rows = labels.merge(run.predictions(), on="example", validate="one_to_one")
    understood = interpreted(rows["read_name"], rows["read_field"], rows)
    rows = rows.assign(**{way: answered(rows[column], rows) for way, column in WAYS.items()})
    blame = understood.map({True: "expert", False: "interpreter"}).where(~rows["graph"], "")
    return rows.assign(understood=understood, blame=blame, declined=rows["route"] == "declined")
