"""A network's parameters and FLOPs, from traced forward passes."""

import copy
import re
import statistics
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from common.fit import FLOP_FORMULAS, Batch, Block
from opm.inputs import logits_of
from opm.task import Operation

EXAMPLES = 64  # of each operation


def traced_costs(network: nn.Module, rows: Batch) -> dict[str, float]:
    """For one example, with the operations equally common. FLOPs are those of matrix products."""
    model = copy.deepcopy(network).cpu()  # where a mixture runs only the expert that it chose
    for block in model.modules():
        # That shortcut spreads a cost over the batch, and would hide it.
        if isinstance(block, Block):
            vars(block)["embedded_qkv"] = lambda *_: None
    by_operation = [(rows["operation"] == own).nonzero()[:, 0] for own in Operation]
    count = min(EXAMPLES, *map(len, by_operation))
    index = torch.cat([own[:count] for own in by_operation])
    with FlopCounterMode(display=False, custom_mapping=FLOP_FORMULAS) as counter:
        logits_of(model, _taken(rows, index))
    by_module = counter.get_flop_counts()
    in_modules = [own for name, own in by_module.items() if re.search(r"transitions\.\d+$", name)]
    return {
        "stored_parameters": _size(model),
        "active_parameters": statistics.fmean(
            _active(model, _taken(rows, own[:1])) for own in by_operation
        ),
        "flops": counter.get_total_flops() / len(index),
        "module_flops": sum(sum(own.values()) for own in in_modules) / len(index),
    }


def _active(model: nn.Module, example: Batch) -> int:
    """All but those of the transitions that the example did not pass through."""
    idle = set(getattr(model, "transitions", ()))

    def note(module: nn.Module, inputs: Any) -> None:
        if len(inputs[0]):
            idle.discard(module)

    hooks = [module.register_forward_pre_hook(note) for module in idle]
    logits_of(model, example)
    for hook in hooks:
        hook.remove()
    return _size(model) - sum(map(_size, idle))


def _size(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _taken(rows: Batch, index: Tensor) -> Batch:
    return {key: value[index] for key, value in rows.items()}
