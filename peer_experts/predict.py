"""What a stage says about its examples. For the stages of an evaluation, this is all the work."""

from typing import Protocol

import pandas as pd

from common.study import Dataset, Recipe, Workspace


class Predicting(Protocol):
    def predictions(self, workspace: Workspace) -> pd.DataFrame: ...


def predict(recipe: Recipe, data: Dataset, model: Predicting, workspace: Workspace) -> pd.DataFrame:
    return model.predictions(workspace)
