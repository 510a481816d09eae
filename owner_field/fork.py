"""A fork's own copy of the Foundation: which parts train, and how."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from common.fit import draw
from owner_field.model import ByteDecoder
from owner_field.recipe import Fork, Part

_MLP = ("mlp_norm", "up", "down")


def part_of(parameter: str) -> Part:
    first, *rest = parameter.split(".")
    if first == "blocks":
        return Part.MLPS if rest[1] in _MLP else Part.ATTENTION
    return Part.ATTENTION if first == "copy" else Part.EMBEDDINGS


class _LowRank(nn.Module):
    def __init__(self, weight: Tensor, rank: int, seed: int, name: str) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.empty(rank, weight.shape[1]))
        self.up = nn.Parameter(torch.zeros(len(weight), rank))
        draw(self.down, rank**-0.5, seed, f"{name}/low rank")

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.up @ self.down


def choose_what_trains(model: ByteDecoder, fork: Fork, seed: int) -> None:
    for name, parameter in [*model.named_parameters()]:
        tuned = parameter.requires_grad and part_of(name) in fork.tune
        parameter.requires_grad_(tuned and not fork.rank)
        if tuned and fork.rank and parameter.ndim == 2:
            owner, _, attribute = name.rpartition(".")
            update = _LowRank(parameter, fork.rank, seed, name)
            parametrize.register_parametrization(model.get_submodule(owner), attribute, update)
