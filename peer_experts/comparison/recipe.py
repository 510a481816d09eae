"""The settings of one cell of the comparison."""

from typing import Annotated, Literal

from pydantic import Field, StrictBool

from peer_experts.recipe import CountOrZero, ExpertRecipe, GraphRecipe, Stage, Text


class ComparisonRecipe(GraphRecipe):
    """An `interpreter` is asked as the first of `graph.probed` says."""

    method: Literal["expert", "interpreter", "tfidf", "encoder"]
    label: Text  # of its row in the table
    roster: StrictBool = False  # give the roster of names to an interpreter that has none
    paraphrases: Annotated[CountOrZero, Field(le=24)] = 0  # wordings that an expert also learns
    stage: Stage = Stage.DEVELOPMENT  # Only development questions are asked.

    @property
    def expert_condition(self) -> str:
        return "expert_on_paraphrases" if self.paraphrases else "expert"

    def parent(self) -> ExpertRecipe | None:
        if self.method != "expert":
            return None
        return self.expert_recipe(self.expert_condition, self.paraphrases)
