"""Showing that a stacked step computes what each member's own step does.

A trial runs both at the present weights, in fp32, and leaves everything as it was.
"""

import copy
import textwrap
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from common.errors import describe
from common.settings import Settings
from common.training.dropout import Dropout
from common.training.eligibility import hooked
from common.training.fit import Batch
from common.training.member import Member
from common.training.randomness import random_state, set_random_state
from common.training.stack import Stack, first_names, named_tensors
from common.training.step import NotPackable, Step, Unavailable
from common.training.values import attributes_of, fingerprint

# Relative. Rounding can flip a ReLU, which moves a gradient far more than it moves a loss.
VALUE_TOLERANCE, GRADIENT_TOLERANCE, LOGGED_TOLERANCE = 1e-4, 1e-2, 0.1
NEGLIGIBLE = 1e-3  # of the whole gradient; that of a key's bias, for one, is nothing but rounding
_TENSORS_AND_LAYERS = ("_parameters", "_buffers", "_modules", "log")


@dataclass(frozen=True)
class PlainStep:
    loss: Tensor
    logged: dict[str, Tensor]
    gradients: dict[str, Tensor]  # of the parameters that it reached
    buffers: dict[str, Tensor]  # and frozen parameters, as it left them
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


def blinded_attributes(models: Sequence[nn.Module]) -> dict[str, Any]:
    """The first model's attributes that differ in another, with what differs `Unavailable`."""
    blinded = {}
    for name in _differing([python_state(model) for model in models]):
        prefix, _, attribute = name.rpartition(".")
        values = [vars(model.get_submodule(prefix)).get(attribute) for model in models]
        blinded[name] = _blinded(values, name)
    return blinded


def _blinded(values: Sequence[Any], name: str) -> Any:
    """Of a recipe or of `hparams`, what is the same for all stays readable."""
    first = values[0]
    if all(fingerprint(value) == fingerprint(first) for value in values[1:]):
        return first
    if not (isinstance(first, dict | Settings) and len({*map(type, values)}) == 1):
        return Unavailable(f"its step reads `self.{name}`, which differs from cell to cell")
    blinded = copy.copy(first)
    fields, *each = (v if isinstance(v, dict) else vars(v) for v in (blinded, *values))
    for key in fields:
        fields[key] = _blinded([own.get(key) for own in each], f"{name}.{key}")
    return blinded


def _differing(states: Sequence[dict[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for state in states for name in state)
    return [n for n in names if any(s.get(n, ...) != states[0].get(n, ...) for s in states[1:])]


def plain_step(
    member: Member, step: Step, batch: Batch, unreadable: Mapping[str, Any]
) -> PlainStep:
    """The member's own step. Reading one of its `unreadable` attributes is `NotPackable`."""
    model, tensors = member.fit.model, dict(named_tensors(step))
    distinct = {name: tensors[name] for name in dict.fromkeys(first_names(step).values())}
    free = {name: tensor for name, tensor in distinct.items() if tensor.requires_grad}
    buffers = {name: t for name, t in distinct.items() if not t.requires_grad}
    before = outline(model)
    set_random_state(member.random, member.device)
    with _trial("its step fails outside a Trainer"), _kept(buffers.values()):
        with _dropouts(step) as dropouts, _hidden(model, unreadable), _Unstackable():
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
        self, stack: Stack, members: Sequence[Member], unreadable: Mapping[str, Any]
    ) -> None:
        self.stack, self.members, self.unreadable = stack, members, unreadable
        # A trained model's loss and gradient are mostly rounding, so early ones set the scale.
        self.scales: list[dict[str, float]] = [{} for _ in members]

    def check(self, batch: Batch, masks: Batch) -> None:
        stack = self.stack
        with _trial("its step cannot be stacked"), _kept(stack.fixed.values()):
            losses, logged = stack.losses(stack.weights, {**stack.fixed, **masks}, batch)
            (gradients,) = torch.autograd.grad(losses.sum(), stack.weights)
            fixed = {name: stacked.clone() for name, stacked in stack.fixed.items()}
        for index, member in enumerate(self.members):
            if member.failed or not losses[index].isfinite():
                continue
            own_batch = {key: rows[index].clone() for key, rows in batch.items()}
            unreadable = {} if index else self.unreadable
            plain = plain_step(member, stack.steps[index], own_batch, unreadable)
            if odd := plain.gradients.keys() ^ stack.shapes.keys():
                raise NotPackable(f"only some of its steps reach `{_short(min(odd))}`")
            if plain.logged.keys() != logged.keys():
                raise NotPackable("only some of its steps log the same names")
            scales, whole = self.scales[index], gradients[index].norm().item()
            pairs = {"loss": (losses[index].detach(), plain.loss)}
            pairs |= {f"`{_short(n)}`": (fixed[n][index], b) for n, b in plain.buffers.items()}
            for name, (stacked, own) in pairs.items():
                _compare(name, stacked, own, scales, VALUE_TOLERANCE)
            for name, own in plain.logged.items():  # loosely, since an accuracy moves in steps
                _compare(f"'{name}'", logged[name][index], own, scales, LOGGED_TOLERANCE, 1e-3)
            for name, stacked in zip(
                stack.shapes, gradients[index].split(stack.sizes), strict=True
            ):
                own, name = plain.gradients[name].flatten(), f"gradient of `{_short(name)}`"
                _compare(name, stacked, own, scales, GRADIENT_TOLERANCE, NEGLIGIBLE * whole)


def _compare(
    name: str,
    stacked: Tensor,
    plain: Tensor,
    scales: dict[str, float],
    tolerance: float,
    least: float = 0,
) -> None:
    stacked, plain = stacked.float().nan_to_num(0, 0, 0), plain.float().nan_to_num(0, 0, 0)
    size, difference = torch.stack([plain.norm(), (stacked - plain).norm()]).tolist()
    scales[name] = max(scales.get(name, 0), size, least)
    if difference > tolerance * scales[name]:
        raise NotPackable(f"its {name} differs when stacked")


class _Unstackable(TorchFunctionMode):
    """Refuses what `vmap` gets wrong without a word, and only for some batches."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (nn.functional.embedding, nn.functional.embedding_bag):
            for option in ("padding_idx", "max_norm", "scale_grad_by_freq"):
                if kwargs.get(option) is not None and kwargs[option] is not False:
                    raise NotPackable(f"it has an embedding with {option}")
        return func(*args, **kwargs)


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
        raise NotPackable(f"{fault} ({textwrap.shorten(describe(error), 200)})") from None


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
def _hidden(model: nn.Module, blinded: Mapping[str, Any]) -> Iterator[None]:
    hidden = []
    for name, stand_in in blinded.items():
        prefix, _, attribute = name.rpartition(".")
        values = vars(model.get_submodule(prefix))
        if attribute in values:
            hidden.append((values, attribute, values[attribute]))
            values[attribute] = stand_in
    try:
        yield
    finally:
        for values, attribute, value in hidden:
            values[attribute] = value
