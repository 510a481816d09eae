"""The parent's low-rank (LoRA) update of a Llama model's query and value projections.

An update is a dict of tensors: `<weight>.down` and `<weight>.up` for each weight that it changes.
"""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch import Tensor, nn

from common.fit import LowRankUpdate
from peer_experts.llama.layers import LlamaLayers, Tensors

UPDATED = ("q_proj.weight", "v_proj.weight")


def initial_update(base: Tensors, rank: int, seed: int) -> dict[str, Tensor]:
    """An update of the model `base` that changes nothing yet."""
    update: dict[str, Tensor] = {}
    for name, weight in base.items():
        if name.endswith(UPDATED):
            factors = LowRankUpdate.initial(weight, rank, weight.shape[1] ** -0.5, seed, name)
            update |= {f"{name}.down": factors.down, f"{name}.up": factors.up}
    return update


def merged(base: Tensors, update: Tensors) -> dict[str, Tensor]:
    """The updated model's tensors. Unchanged ones are shared with `base`, not copied."""
    changed = {name: factors.merged_into(base[name]) for name, factors in _by_weight(update)}
    return {**base, **changed}


@contextmanager
def applied(model: LlamaLayers, update: Tensors) -> Iterator[None]:
    """Add the update to the projections' outputs by forward hooks, leaving the weights frozen."""

    def add(factors: LowRankUpdate, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        return output + factors.output(inputs[0], output.dtype)

    with ExitStack() as hooks:
        for name, factors in _by_weight(update):
            projection = model.get_submodule(name.removesuffix(".weight"))
            hooks.enter_context(projection.register_forward_hook(functools.partial(add, factors)))
        yield


def _by_weight(update: Tensors) -> Iterator[tuple[str, LowRankUpdate]]:
    for key in update:
        if (name := key.removesuffix(".up")) != key:
            yield name, LowRankUpdate(down=update[f"{name}.down"], up=update[key])
