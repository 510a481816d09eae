"""Each stage's fit, from the code that its recipe names."""

import gc
import pkgutil

from common.settings import Targeted
from common.store.data import Dataset
from common.store.workspace import Workspace
from common.training.fit import Fit
from common.training.memory import keep_freed_memory
from peer_experts.recipe import ExpertRecipe, GraphRecipe, ParentRecipe


def train(
    recipe: ParentRecipe | ExpertRecipe | GraphRecipe, data: Dataset, workspace: Workspace
) -> Fit:
    gc.collect()  # a worker goes from stage to stage, and the last one's models are gigabytes
    keep_freed_memory()
    code: Targeted = recipe.tuning
    if isinstance(recipe, ExpertRecipe):
        code = recipe.expert
    elif isinstance(recipe, GraphRecipe):
        code = recipe.graph
    fit: Fit = pkgutil.resolve_name(code.target)(recipe, data, workspace)
    return fit
