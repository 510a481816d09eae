"""Storing each example's greedy answer at each scored step, and the results of inspection."""

import pandas as pd

from common.study import Dataset, Recipe, Workspace
from owner_field.answering import recorded_answers, scored_examples
from owner_field.model import ByteDecoder
from owner_field.recipe import ForkRecipe


def predict(
    recipe: Recipe, data: Dataset, model: ByteDecoder, workspace: Workspace
) -> pd.DataFrame:
    """`prediction` is the final model's answer, and `step_<n>` the answer after n steps."""
    by_step = {f"step_{step}": answers for step, answers in recorded_answers(workspace).items()}
    examples = scored_examples(data)
    rows = examples[["split", "example"]].assign(
        prediction=model.answer(examples["prompt"].tolist()), **by_step
    )
    if "inspected" not in data.manifest["splits"]:
        return rows
    from owner_field.inspection import inspect  # spares other forks the import of scikit-learn

    assert isinstance(recipe, ForkRecipe)
    untrained = ByteDecoder(recipe.foundation.model, (), recipe.seed).to(model.device)
    measures = inspect(model, untrained, data.read("inspected"), data.read("acquisition"))
    # A run with a NaN among its predictions fails, so the other splits get zeros in these columns.
    zeros = dict.fromkeys(measures.select_dtypes("floating"), 0.0)
    return pd.concat([rows.assign(**zeros), measures.assign(split="inspected")], ignore_index=True)
