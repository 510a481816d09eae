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
from opm.task.terms import Operation

EXAMPLES = 64  # of each operation


def traced_costs(network: nn.Module, rows: Batch) -> dict[str, float]:
    """Measure the mean cost of one example, with the operations equally common.

    Only matrix products count as FLOPs.
    """
    model = copy.deepcopy(network).cpu()  # on a CPU, a mixture runs only the expert that it chose
    for block in model.modules():
        # `embedded_qkv` shares one projection among a batch's rows, which would hide its cost.
        if isinstance(block, Block):
            vars(block)["embedded_qkv"] = lambda *_: None
    by_operation = [(rows["operation"] == operation).nonzero()[:, 0] for operation in Operation]
    count = min(EXAMPLES, *map(len, by_operation))
    index = torch.cat([indices[:count] for indices in by_operation])
    with FlopCounterMode(display=False, custom_mapping=FLOP_FORMULAS) as counter:
        logits_of(model, _select_rows(rows, index))
    by_module = counter.get_flop_counts()
    in_modules = [
        flops for name, flops in by_module.items() if re.search(r"transitions\.\d+$", name)
    ]
    return {
        "stored_parameters": _parameter_count(model),
        "active_parameters": statistics.fmean(
            _active_parameters(model, _select_rows(rows, indices[:1])) for indices in by_operation
        ),
        "flops": counter.get_total_flops() / len(index),
        "module_flops": sum(sum(flops.values()) for flops in in_modules) / len(index),
    }


def _active_parameters(model: nn.Module, example: Batch) -> int:
    """Count the parameters, leaving out the transitions that the example does not pass through."""
    idle = set(getattr(model, "transitions", ()))

    def mark_used(module: nn.Module, inputs: Any) -> None:
        if len(inputs[0]):
            idle.discard(module)

    hooks = [module.register_forward_pre_hook(mark_used) for module in idle]
    logits_of(model, example)
    for hook in hooks:
        hook.remove()
    return _parameter_count(model) - sum(map(_parameter_count, idle))


def _parameter_count(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _select_rows(rows: Batch, index: Tensor) -> Batch:
    return {key: value[index] for key, value in rows.items()}
