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
    """Yield parameters and buffers. A tensor that two layers share appears under both names."""
    for prefix, layer in module.named_modules():
        yield from layer.named_parameters(prefix, recurse=False, remove_duplicate=False)
        yield from layer.named_buffers(prefix, recurse=False, remove_duplicate=False)


def first_names(module: nn.Module) -> dict[str, str]:
    """Map each tensor's name to the first name of that tensor, so tied weights map alike."""
    first: dict[int, str] = {}
    return {name: first.setdefault(id(tensor), name) for name, tensor in named_tensors(module)}


class Stack:
    """Holds the members' tensors, and computes all their losses in one `vmap`.

    `trained` names the parameters that a step reaches. The others get no weight decay, just as when
    a cell trains alone.
    """

    def __init__(self, steps: Sequence[Step], trained: Collection[str]) -> None:
        self.steps, self.names = steps, first_names(steps[0])
        tensors = [dict(named_tensors(step)) for step in steps]
        distinct = [*dict.fromkeys(self.names.values())]
        self.shapes = {name: tensors[0][name].shape for name in distinct if name in trained}
        self.sizes = [shape.numel() for shape in self.shapes.values()]
        rows = [
            torch.cat([member_tensors[name].detach().flatten() for name in self.shapes])
            for member_tensors in tensors
        ]
        self.weights = nn.Parameter(torch.stack(rows))  # [member, weight]
        self.fixed = {  # frozen parameters and buffers, each [member, ...]
            name: torch.stack([member_tensors[name].detach() for member_tensors in tensors])
            for name in distinct
            if not tensors[0][name].requires_grad
        }
        for index, member_tensors in enumerate(tensors):
            member_fixed = {name: stacked[index] for name, stacked in self.fixed.items()}
            views = self._unflatten(self.weights.detach()[index]) | member_fixed
            for name, view in views.items():
                member_tensors[name].data = view

    def losses(
        self, weights: Tensor, fixed: Batch, batch: Batch
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return each member's loss and each value that it logged, all of shape [member]."""
        if len(self.steps) > 1:
            return torch.vmap(self._loss)(weights, fixed, batch)
        loss, logged = self._loss(
            weights.squeeze(0), _squeeze_member(fixed), _squeeze_member(batch)
        )
        return loss[None], {name: value[None] for name, value in logged.items()}

    def _loss(
        self, weights: Tensor, fixed: Batch, batch: Batch
    ) -> tuple[Tensor, dict[str, Tensor]]:
        tensors = {**self._unflatten(weights), **fixed}
        tied = {name: tensors[first] for name, first in self.names.items() if first in tensors}
        return torch.func.functional_call(
            self.steps[0], tensors | tied, (batch,), tie_weights=False
        )

    def _unflatten(self, row: Tensor) -> dict[str, Tensor]:
        chunks = zip(self.shapes.items(), row.split(self.sizes), strict=True)
        return {name: chunk.view(shape) for (name, shape), chunk in chunks}


def equal_runs(values: Sequence[object]) -> list[slice]:
    """Return a slice for each run of equal consecutive values."""
    lengths = [len([*equal]) for _, equal in itertools.groupby(values)]
    ends = itertools.accumulate(lengths)
    return [slice(end - length, end) for length, end in zip(lengths, ends, strict=True)]


def _squeeze_member(stacked: Batch) -> Batch:
    return {key: value[0] for key, value in stacked.items()}
