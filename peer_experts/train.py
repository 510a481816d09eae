"""Each stage's fit, from the code that its recipe names."""

import pkgutil

from common.store.data import Dataset
from common.store.workspace import Workspace
from common.training.fit import Fit
from peer_experts.recipe import Code, ExpertRecipe, GraphRecipe, ParentRecipe


def train(
    recipe: ParentRecipe | ExpertRecipe | GraphRecipe, data: Dataset, workspace: Workspace
) -> Fit:
    code: Code = recipe.tuning
    if isinstance(recipe, ExpertRecipe):
        code = recipe.expert
    elif isinstance(recipe, GraphRecipe):
        code = recipe.graph
    fit: Fit = pkgutil.resolve_name(code.target)(recipe, data, workspace)
    return fit
