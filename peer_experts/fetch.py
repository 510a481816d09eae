"""The study's `fetch`, which downloads its models on the machine that submits to a cluster."""

import functools
from pathlib import Path

from peer_experts.llama.pretrained import Pretrained
from peer_experts.recipe import ExpertRecipe, GraphRecipe, ParentRecipe


def fetch(recipe: ParentRecipe | ExpertRecipe | GraphRecipe) -> None:
    _download(recipe.tuning.model)
    if isinstance(recipe, GraphRecipe):
        _download(recipe.graph.interpreter)
        if recipe.graph.baseline_encoder:
            _download(recipe.graph.baseline_encoder)


@functools.cache
def _download(name: str) -> Path:
    return Pretrained(name).folder
