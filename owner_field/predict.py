"""Each example's greedy answer at each scored step, and what inspection finds."""

import pandas as pd

from common.study import Dataset, Recipe
from owner_field.answering import asked
from owner_field.model import ByteDecoder


def predict(recipe: Recipe, data: Dataset, model: ByteDecoder) -> pd.DataFrame:
    by_step = {f"step_{step}": answers for step, answers in model.earlier_answers.items()}
    rows = asked(data)
    rows = rows[["split", "example"]].assign(
        prediction=model.answer(rows["prompt"].tolist()), **by_step
    )
    if "inspected" not in data.manifest["splits"]:
        return rows
    from owner_field.inspection import inspect  # spares other forks the import of scikit-learn

    found = inspect(model, data.read("inspected"), data.read("acquisition"))
    numbers = dict.fromkeys(found.select_dtypes("floating"), 0.0)  # in the other splits' rows
    return pd.concat([rows.assign(**numbers), found.assign(split="inspected")], ignore_index=True)
