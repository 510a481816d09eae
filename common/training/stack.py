"""Models of one shape as one stacked model, whose members never affect each other.

All trained weights lie in one matrix, with a row for each member. Each member's own parameters and
buffers are views of its rows, so a callback that is given the member sees and changes the same
numbers.
"""

import itertools
from collections.abc import Collection, Iterator, Sequence

import torch
from torch import Tensor, nn

from common.training.fit import Batch
from common.training.step import Step


def named_tensors(module: nn.Module) -> Iterator[tuple[str, Tensor]]:
    """Parameters and buffers. One that two layers share is listed under both."""
    for prefix, layer in module.named_modules():
        yield from layer.named_parameters(prefix, recurse=False, remove_duplicate=False)
        yield from layer.named_buffers(prefix, recurse=False, remove_duplicate=False)


def first_names(module: nn.Module) -> dict[str, str]:
    """For each name of a tensor, the first name of that tensor. Tied weights have the same one."""
    first: dict[int, str] = {}
    return {name: first.setdefault(id(tensor), name) for name, tensor in named_tensors(module)}


class Stack:
    """`trained` names the parameters that a step reaches. As alone, the others do not decay."""

    def __init__(self, steps: Sequence[Step], trained: Collection[str]) -> None:
        self.steps, self.names = steps, first_names(steps[0])
        tensors = [dict(named_tensors(step)) for step in steps]
        distinct = [*dict.fromkeys(self.names.values())]
        self.shapes = {name: tensors[0][name].shape for name in distinct if name in trained}
        self.sizes = [shape.numel() for shape in self.shapes.values()]
        rows = [
            torch.cat([own[name].detach().flatten() for name in self.shapes]) for own in tensors
        ]
        self.weights = nn.Parameter(torch.stack(rows))  # [member, weight]
        self.fixed = {  # frozen parameters and buffers, each [member, ...]
            name: torch.stack([own[name].detach() for own in tensors])
            for name in distinct
            if not tensors[0][name].requires_grad
        }
        for index, own in enumerate(tensors):
            rows_of_fixed = {name: stacked[index] for name, stacked in self.fixed.items()}
            views = self._unflattened(self.weights.detach()[index]) | rows_of_fixed
            for name, view in views.items():
                own[name].data = view

    def losses(
        self, weights: Tensor, fixed: Batch, batch: Batch
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Each member's loss, and each value that it logged: [member]."""
        if len(self.steps) > 1:
            return torch.vmap(self._loss)(weights, fixed, batch)
        loss, logged = self._loss(weights.squeeze(0), _only(fixed), _only(batch))
        return loss[None], {name: value[None] for name, value in logged.items()}

    def _loss(
        self, weights: Tensor, fixed: Batch, batch: Batch
    ) -> tuple[Tensor, dict[str, Tensor]]:
        tensors = {**self._unflattened(weights), **fixed}
        tied = {name: tensors[first] for name, first in self.names.items() if first in tensors}
        return torch.func.functional_call(
            self.steps[0], tensors | tied, (batch,), tie_weights=False
        )

    def _unflattened(self, row: Tensor) -> dict[str, Tensor]:
        parts = zip(self.shapes.items(), row.split(self.sizes), strict=True)
        return {name: part.view(shape) for (name, shape), part in parts}


def runs_of(values: Sequence[object]) -> list[slice]:
    """The stretches of equal neighbours."""
    lengths = [len([*equal]) for _, equal in itertools.groupby(values)]
    ends = itertools.accumulate(lengths)
    return [slice(end - length, end) for length, end in zip(lengths, ends, strict=True)]


def _only(stacked: Batch) -> Batch:
    return {key: value[0] for key, value in stacked.items()}
