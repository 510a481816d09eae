"""The study's `predict`. For a stage of a graph's evaluation, this is where the work is done."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

import pandas as pd

from common.study import Dataset, Recipe, Workspace

StageFunction = Callable[[Recipe, Dataset, Workspace], pd.DataFrame]


@runtime_checkable
class TrainedModule(Protocol):
    """The parent's or the expert's LightningModule."""

    def predictions(self, workspace: Workspace) -> pd.DataFrame: ...


def predict(
    recipe: Recipe, data: Dataset, predictor: TrainedModule | StageFunction, workspace: Workspace
) -> pd.DataFrame:
    if isinstance(predictor, TrainedModule):
        return predictor.predictions(workspace)
    return predictor(recipe, data, workspace)
