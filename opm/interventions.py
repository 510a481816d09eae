"""A modular network's answers with parts of it zeroed or exchanged. No label is read."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from common.fit import Batch, Layout, PrimitiveNetwork
from opm.task import Operation


def intervened(
    model: PrimitiveNetwork, batch: Batch, layout: Layout, by_module: bool
) -> dict[str, Tensor]:
    """`without_*` and `through_*` are answers, and `sentinel_shift` the most that a logit moved."""
    active = [model.route(0, operation) for operation in Operation]
    every = range(len(model.transitions))

    def logits(zeroed: Iterable[int] = ()) -> Tensor:
        with ExitStack() as hooks:
            for module in zeroed:
                down = model.get_submodule(f"transitions.{module}.down")
                hooks.enter_context(down.register_forward_hook(lambda _, x, y: torch.zeros_like(y)))
            return model(batch, layout)

    start, evidence = model.initial_state(batch), model.evidence(batch, layout)  # encoded once
    with _returning(model, "initial_state", start), _returning(model, "evidence", evidence):
        whole = logits()
        found = {
            "logits": whole,
            "sentinel_shift": (logits(set(every) - set(active)) - whole).abs().amax(1),
            "without_all": logits(every).argmax(1),
        }
        for operation, module in zip(Operation, active, strict=True) if by_module else ():
            found[f"without_{operation.name}"] = logits([module]).argmax(1)
            with _returning(model, "route", module):
                found[f"through_{operation.name}"] = logits().argmax(1)
    return found


@contextmanager
def _returning(model: PrimitiveNetwork, method: str, value: Any) -> Iterator[None]:
    setattr(model, method, lambda *_: value)
    try:
        yield
    finally:
        delattr(model, method)
