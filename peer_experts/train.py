"""Each stage's fit, from the code that its recipe names."""

import gc
import pkgutil

from common.fit import Fit, NoTraining, keep_freed_memory
from common.study import Dataset, Targeted, Workspace
from peer_experts.recipe import ExpertRecipe, GraphRecipe, ParentRecipe


def train(
    recipe: ParentRecipe | ExpertRecipe | GraphRecipe, data: Dataset, workspace: Workspace
) -> Fit | NoTraining:
    gc.collect()  # a worker goes from stage to stage, and the last one's models are gigabytes
    keep_freed_memory()
    code: Targeted = recipe.tuning
    if isinstance(recipe, ExpertRecipe):
        code = recipe.expert
    elif isinstance(recipe, GraphRecipe):
        code = recipe.graph
    fit: Fit | NoTraining = pkgutil.resolve_name(code.target)(recipe, data, workspace)
    return fit
