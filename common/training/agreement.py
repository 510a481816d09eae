"""Showing that a stacked step computes what each member's own step does.

A trial runs both at the present weights, in fp32, and leaves everything as it was.
"""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from common.errors import describe
from common.training.attributes import attributes_of, fingerprint
from common.training.dropout import Dropout
from common.training.eligibility import hooked
from common.training.fit import Batch
from common.training.member import Member
from common.training.randomness import random_state, set_random_state
from common.training.stack import Stack, first_names, named_tensors
from common.training.step import NotPackable, Step, Unavailable

# Relative. Rounding can flip a ReLU, which moves a gradient far more than it moves a loss.
VALUE_TOLERANCE, GRADIENT_TOLERANCE = 1e-4, 1e-2
_TENSORS_AND_LAYERS = ("_parameters", "_buffers", "_modules", "log")


@dataclass(frozen=True)
class PlainStep:
    loss: Tensor
    logged: dict[str, Tensor]
    gradients: dict[str, Tensor]  # of the parameters that it reached
    buffers: dict[str, Tensor]  # as it left them
    dropouts: list[tuple[str, torch.Size]]  # in the order of their calls


def python_state(model: nn.Module) -> dict[str, Any]:
    """All of a model but the numbers in its parameters and buffers, by the attribute's name."""
    return {
        f"{prefix}.{name}".lstrip("."): fingerprint(value)
        for prefix, layer in model.named_modules()
        for name, value in attributes_of(layer)
        if name not in _TENSORS_AND_LAYERS
    }


def outline(model: nn.Module) -> dict[str, Any]:
    """What a pack takes to stay as it is. It runs the first member's Python for all members."""
    places = {name: (t.data_ptr(), t.requires_grad) for name, t in named_tensors(model)}
    return python_state(model) | places


def check_unchanged(model: nn.Module, before: dict[str, Any], culprit: str) -> None:
    if changed := _differing([before, outline(model)]):
        raise NotPackable(f"{culprit} changes `self.{changed[0]}`")
    if hook := next(hooked(model), None):
        raise NotPackable(hook)


def differing_attributes(models: Sequence[nn.Module]) -> list[str]:
    return _differing([python_state(model) for model in models])


def _differing(states: Sequence[dict[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for state in states for name in state)
    return [n for n in names if any(s.get(n, ...) != states[0].get(n, ...) for s in states[1:])]


def plain_step(
    member: Member, step: Step, batch: Batch, unreadable: Collection[str] = ()
) -> PlainStep:
    """The member's own step. Reading one of its `unreadable` attributes is `NotPackable`."""
    model, tensors = member.fit.model, dict(named_tensors(step))
    distinct = {name: tensors[name] for name in dict.fromkeys(first_names(step).values())}
    free = {name: tensor for name, tensor in distinct.items() if tensor.requires_grad}
    buffers = {name: t for name, t in distinct.items() if not isinstance(t, nn.Parameter)}
    before = outline(model)
    set_random_state(member.random, member.device)
    with _trial("its step fails outside a Trainer"), _kept(buffers.values()):
        with _dropouts(step) as dropouts, _hidden(model, unreadable):
            loss, logged = step(batch)
        gradients = torch.autograd.grad(loss, [*free.values()], allow_unused=True)
        left = {name: buffer.clone() for name, buffer in buffers.items()}
    check_unchanged(model, before, "its step")
    after = random_state(member.device)
    if any(fingerprint(after[k]) != fingerprint(member.random[k]) for k in ("numpy", "python")):
        raise NotPackable("its step draws random numbers from NumPy or Python")
    reached = {name: g for name, g in zip(free, gradients, strict=True) if g is not None}
    return PlainStep(loss.detach(), logged, reached, left, dropouts)


class Agreement:
    """Compares a stack with its members. A difference is `NotPackable`."""

    def __init__(
        self, stack: Stack, members: Sequence[Member], unreadable: Collection[str]
    ) -> None:
        self.stack, self.members, self.unreadable = stack, members, unreadable
        # A trained model's loss and gradient are mostly rounding, so early ones set the scale.
        self.scales: list[dict[str, float]] = [{} for _ in members]

    def check(self, step: int, batch: Batch, masks: Batch) -> None:
        stack = self.stack
        with _trial("its step cannot be stacked"), _kept(stack.fixed.values()):
            losses, logged = stack.losses(stack.weights, {**stack.fixed, **masks}, batch)
            (gradients,) = torch.autograd.grad(losses.sum(), stack.weights)
            fixed = {name: stacked.clone() for name, stacked in stack.fixed.items()}
        for index, member in enumerate(self.members):
            if member.failed or not losses[index].isfinite():
                continue
            own_batch = {key: rows[index].clone() for key, rows in batch.items()}
            unreadable = () if index else self.unreadable
            plain = plain_step(member, stack.steps[index], own_batch, unreadable)
            if odd := plain.gradients.keys() ^ stack.shapes.keys():
                raise NotPackable(f"only some of its steps reach `{_short(min(odd))}`")
            if plain.logged.keys() != logged.keys():
                raise NotPackable("only some of its steps log the same names")
            gradient = torch.cat([plain.gradients[n].to_dense().flatten() for n in stack.shapes])
            pairs = {"loss": (losses[index].detach(), plain.loss)}
            pairs["gradient"] = gradients[index], gradient
            pairs |= {f"`{_short(n)}`": (fixed[n][index], b) for n, b in plain.buffers.items()}
            for name, (stacked, own) in pairs.items():
                if not _agree(name, stacked, own, self.scales[index]):
                    raise NotPackable(f"its {name} differs when stacked, at step {step + 1}")


def _agree(name: str, stacked: Tensor, plain: Tensor, scales: dict[str, float]) -> bool:
    stacked, plain = stacked.float().nan_to_num(0, 0, 0), plain.float().nan_to_num(0, 0, 0)
    scales[name] = max(scales.get(name, 0), plain.norm().item())
    tolerance = GRADIENT_TOLERANCE if name == "gradient" else VALUE_TOLERANCE
    return (stacked - plain).norm().item() <= tolerance * scales[name]


def _short(name: str) -> str:
    return name.removeprefix("model.")


@contextmanager
def _trial(fault: str) -> Iterator[None]:
    """A real fault in the module shows again, with its traceback, once the cell trains alone."""
    try:
        with torch.enable_grad(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="There is a performance drop")
            yield
    except (NotPackable, torch.OutOfMemoryError):
        raise
    except Exception as error:
        if "randomness" in str(error):
            raise NotPackable(
                "its step draws random numbers, as nn.Dropout does "
                "(common.training.dropout.Dropout can be packed)"
            ) from None
        raise NotPackable(f"{fault} ({describe(error)[:160]})") from None


@contextmanager
def _kept(tensors: Collection[Tensor]) -> Iterator[None]:
    values = [tensor.clone() for tensor in tensors]
    try:
        yield
    finally:
        for tensor, value in zip(tensors, values, strict=True):
            tensor.data.copy_(value)


@contextmanager
def _dropouts(step: Step) -> Iterator[list[tuple[str, torch.Size]]]:
    calls: list[tuple[str, torch.Size]] = []
    with ExitStack() as hooks:
        for name, layer in step.named_modules():
            if isinstance(layer, Dropout) and layer.active:
                hooks.enter_context(
                    layer.register_forward_pre_hook(
                        lambda _, inputs, name=name: calls.append((name, inputs[0].shape))
                    )
                )
        yield calls
    if len(dict(calls)) < len(calls):
        raise NotPackable("its step calls one Dropout twice")


@contextmanager
def _hidden(model: nn.Module, names: Collection[str]) -> Iterator[None]:
    hidden = []
    for name in names:
        prefix, _, attribute = name.rpartition(".")
        values = vars(model.get_submodule(prefix))
        if attribute in values:
            hidden.append((values, attribute, values[attribute]))
            values[attribute] = Unavailable(f"its step reads `self.{name}`, which differs by cell")
    try:
        yield
    finally:
        for values, attribute, value in hidden:
            values[attribute] = value
