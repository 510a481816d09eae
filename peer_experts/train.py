"""The study's `train`, which calls the `fit` that the stage's recipe names as its `_target_`."""

import gc
import pkgutil

from common.fit import Fit, NoTraining, keep_freed_memory
from common.study import Dataset, Targeted, Workspace
from peer_experts.recipe import ExpertRecipe, GraphRecipe, ParentRecipe


def train(
    recipe: ParentRecipe | ExpertRecipe | GraphRecipe, data: Dataset, workspace: Workspace
) -> Fit | NoTraining:
    gc.collect()  # A worker runs stage after stage, and the last one's models take gigabytes.
    keep_freed_memory()
    settings: Targeted = recipe.tuning
    if isinstance(recipe, ExpertRecipe):
        settings = recipe.expert
    elif isinstance(recipe, GraphRecipe):
        settings = recipe.graph
    fit: Fit | NoTraining = pkgutil.resolve_name(settings.target)(recipe, data, workspace)
    return fit
