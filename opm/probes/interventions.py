"""A modular network's answers with parts of it zeroed or exchanged. No label is read."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from common.fit import Batch, Layout, PrimitiveNetwork
from opm.task.terms import Operation


def intervened(
    model: PrimitiveNetwork, batch: Batch, layout: Layout, by_module: bool
) -> dict[str, Tensor]:
    """Run the network intact and under each intervention. Each output has an entry for each row.

    logits            the intact network's logits
    sentinel_shift    the most that a logit moves when the unused modules are zeroed
    without_all       the answer with every module's update zeroed
    without_<OP>      the answer with that operation's module zeroed, if `by_module`
    through_<OP>      the answer with that module serving every operation, if `by_module`
    """
    active = [model.route(0, operation) for operation in Operation]
    all_modules = range(len(model.transitions))

    def logits(zeroed: Iterable[int] = ()) -> Tensor:
        with ExitStack() as hooks:
            for module in zeroed:
                down = model.get_submodule(f"transitions.{module}.down")
                hooks.enter_context(down.register_forward_hook(lambda _, x, y: torch.zeros_like(y)))
            return model(batch, layout)

    start, evidence = model.initial_state(batch), model.evidence(batch, layout)  # encoded once
    with _returning(model, "initial_state", start), _returning(model, "evidence", evidence):
        intact = logits()
        outputs = {
            "logits": intact,
            "sentinel_shift": (logits(set(all_modules) - set(active)) - intact).abs().amax(1),
            "without_all": logits(all_modules).argmax(1),
        }
        for operation, module in zip(Operation, active, strict=True) if by_module else ():
            outputs[f"without_{operation.name}"] = logits([module]).argmax(1)
            with _returning(model, "route", module):
                outputs[f"through_{operation.name}"] = logits().argmax(1)
    return outputs


@contextmanager
def _returning(model: PrimitiveNetwork, method: str, value: Any) -> Iterator[None]:
    """Make one of the model's methods return `value`, whatever its arguments."""
    setattr(model, method, lambda *_: value)
    try:
        yield
    finally:
        delattr(model, method)
