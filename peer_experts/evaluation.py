"""The `fit` of a graph's evaluation. Its stages train nothing: `predict` does their work."""

from common.fit import NoTraining
from common.study import Dataset, Workspace
from peer_experts.protocol.preparation import prepare, probe
from peer_experts.protocol.served import development, final, replay
from peer_experts.recipe import GraphRecipe, Stage


def fit(recipe: GraphRecipe, data: Dataset, workspace: Workspace) -> NoTraining:
    """Hand `predict` the function that runs the recipe's stage."""
    functions = {
        Stage.PROBE: probe,
        Stage.PREPARED: prepare,
        Stage.REPLAY: replay,
        Stage.DEVELOPMENT: development,
        Stage.FINAL: final,
    }
    return NoTraining(functions[recipe.stage])
