"""A low-rank update of a model's query and value projections: W + up @ down."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from common.fit import draw
from peer_experts.part import Part, Tensors

UPDATED = ("q_proj.weight", "v_proj.weight")


def initial_update(base: Tensors, rank: int, seed: int) -> dict[str, Tensor]:
    """`<weight>.down` and `<weight>.up` for each updated weight. It starts as no change."""
    update = {}
    for name, weight in base.items():
        if name.endswith(UPDATED):
            update[f"{name}.down"] = torch.empty(rank, weight.shape[1])
            update[f"{name}.up"] = torch.zeros(len(weight), rank)
            draw(update[f"{name}.down"], weight.shape[1] ** -0.5, seed, name)
    return update


def merged(base: Tensors, update: Tensors) -> dict[str, Tensor]:
    """Weights that the update leaves alone are shared with `base`, not copied."""
    changed = {
        name: torch.addmm(base[name].float().cpu(), up.cpu(), down.cpu()).to(base[name])
        for name, up, down in _pairs(update)
    }
    return {**base, **changed}


@contextmanager
def applied(part: Part, update: Tensors) -> Iterator[None]:
    """The update beside the frozen weights, so that no gradient is as large as they are."""

    def add(up: Tensor, down: Tensor, _: nn.Module, inputs: tuple[Tensor], y: Tensor) -> Tensor:
        return y + inputs[0] @ down.T.to(y.dtype) @ up.T.to(y.dtype)

    with ExitStack() as hooks:
        for name, up, down in _pairs(update):
            projection = part.get_submodule(name.removesuffix(".weight"))
            hooks.enter_context(projection.register_forward_hook(functools.partial(add, up, down)))
        yield


def _pairs(update: Tensors) -> Iterator[tuple[str, Tensor, Tensor]]:
    for key in update:
        if (name := key.removesuffix(".up")) != key:
            yield name, update[key], update[f"{name}.down"]
