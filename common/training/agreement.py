"""Checking that a stacked step computes what each member's own step does.

A check runs both steps at the current weights, in fp32, and leaves all state as it was.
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
from common.training.eligibility import describe_hooks
from common.training.fit import Batch
from common.training.member import Member
from common.training.randomness import random_state, set_random_state
from common.training.stack import Stack, first_names, named_tensors
from common.training.step import NotPackable, Step, Unavailable
from common.training.values import attributes_of, fingerprint

# Relative tolerances. Rounding can flip a ReLU, which moves a gradient far more than a loss.
VALUE_TOLERANCE, GRADIENT_TOLERANCE, LOGGED_TOLERANCE = 1e-4, 1e-2, 0.1
# A gradient below this share of the whole may be mere rounding, as that of a key's bias is.
NEGLIGIBLE = 1e-3
_TENSORS_AND_LAYERS = ("_parameters", "_buffers", "_modules", "log")


@dataclass(frozen=True)
class PlainStep:
    """The outcome of one member's step, run without stacking."""

    loss: Tensor
    logged: dict[str, Tensor]
    gradients: dict[str, Tensor]  # of the parameters that the step reached
    buffers: dict[str, Tensor]  # buffers and frozen parameters, after the step
    dropouts: list[tuple[str, torch.Size]]  # each call's layer name and input shape, in order


def python_state(model: nn.Module) -> dict[str, Any]:
    """Fingerprint each attribute of each layer, other than parameters and buffers, by name."""
    return {
        f"{prefix}.{name}".lstrip("."): fingerprint(value)
        for prefix, layer in model.named_modules()
        for name, value in attributes_of(layer)
        if name not in _TENSORS_AND_LAYERS
    }


def fingerprint_model(model: nn.Module) -> dict[str, Any]:
    """Record what must not change in a pack, which runs the first member's Python for all.

    That is each Python attribute, each tensor's address, and whether the tensor is trained.
    """
    addresses = {name: (t.data_ptr(), t.requires_grad) for name, t in named_tensors(model)}
    return python_state(model) | addresses


def check_unchanged(model: nn.Module, before: dict[str, Any], culprit: str) -> None:
    """Raise `NotPackable` if the model has a hook, or differs from the fingerprint `before`."""
    if changed := _differing_keys([before, fingerprint_model(model)]):
        raise NotPackable(f"{culprit} changes `self.{changed[0]}`")
    if hook := next(describe_hooks(model), None):
        raise NotPackable(hook)


def attribute_stand_ins(models: Sequence[nn.Module]) -> dict[str, Any]:
    """Return a stand-in for each attribute that differs between the models, by name.

    A step that reads the differing part of a stand-in raises `NotPackable`.
    """
    stand_ins = {}
    for name in _differing_keys([python_state(model) for model in models]):
        prefix, _, attribute = name.rpartition(".")
        values = [vars(model.get_submodule(prefix)).get(attribute) for model in models]
        stand_ins[name] = _stand_in(values, name)
    return stand_ins


def _stand_in(values: Sequence[Any], name: str) -> Any:
    """Replace what differs by `Unavailable`. The equal fields of a dict or recipe stay readable."""
    first = values[0]
    if all(fingerprint(value) == fingerprint(first) for value in values[1:]):
        return first
    if not (isinstance(first, dict | Settings) and len({*map(type, values)}) == 1):
        return Unavailable(f"its step reads `self.{name}`, which differs from cell to cell")
    stand_in = copy.copy(first)
    fields, *fields_by_model = (v if isinstance(v, dict) else vars(v) for v in (stand_in, *values))
    for key in fields:
        fields[key] = _stand_in(
            [model_fields.get(key) for model_fields in fields_by_model], f"{name}.{key}"
        )
    return stand_in


def _differing_keys(states: Sequence[dict[str, Any]]) -> list[str]:
    names = dict.fromkeys(name for state in states for name in state)
    return [n for n in names if any(s.get(n, ...) != states[0].get(n, ...) for s in states[1:])]


def plain_step(
    member: Member, step: Step, batch: Batch, unreadable: Mapping[str, Any]
) -> PlainStep:
    """Run one member's step unstacked. Reading an `unreadable` attribute raises `NotPackable`."""
    model, tensors = member.fit.model, dict(named_tensors(step))
    distinct = {name: tensors[name] for name in dict.fromkeys(first_names(step).values())}
    trained = {name: tensor for name, tensor in distinct.items() if tensor.requires_grad}
    buffers = {name: t for name, t in distinct.items() if not t.requires_grad}
    before = fingerprint_model(model)
    set_random_state(member.random, member.device)
    with (
        _errors_as_not_packable("its step fails outside a Trainer"),
        _preserve_tensors(buffers.values()),
    ):
        with (
            _record_dropouts(step) as dropouts,
            _use_stand_ins(model, unreadable),
            _RefuseUnstackable(),
        ):
            loss, logged = step(batch)
        gradients = torch.autograd.grad(loss, [*trained.values()], allow_unused=True)
        buffers_after = {name: buffer.clone() for name, buffer in buffers.items()}
    check_unchanged(model, before, "its step")
    after = random_state(member.device)
    if any(fingerprint(after[k]) != fingerprint(member.random[k]) for k in ("numpy", "python")):
        raise NotPackable("its step draws random numbers from NumPy or Python")
    reached = {name: g for name, g in zip(trained, gradients, strict=True) if g is not None}
    return PlainStep(loss.detach(), logged, reached, buffers_after, dropouts)


class Agreement:
    """Compares a stack's step with its members' steps, and raises `NotPackable` if they differ."""

    def __init__(
        self, stack: Stack, members: Sequence[Member], unreadable: Mapping[str, Any]
    ) -> None:
        self.stack, self.members, self.unreadable = stack, members, unreadable
        # Late losses and gradients are mostly rounding, so the largest so far sets the scale.
        self.scales: list[dict[str, float]] = [{} for _ in members]

    def check(self, batch: Batch, masks: Batch) -> None:
        stack = self.stack
        with (
            _errors_as_not_packable("its step cannot be stacked"),
            _preserve_tensors(stack.fixed.values()),
        ):
            losses, logged = stack.losses(stack.weights, {**stack.fixed, **masks}, batch)
            (gradients,) = torch.autograd.grad(losses.sum(), stack.weights)
            fixed = {name: stacked.clone() for name, stacked in stack.fixed.items()}
        for index, member in enumerate(self.members):
            if member.failed or not losses[index].isfinite():
                continue
            member_batch = {key: rows[index].clone() for key, rows in batch.items()}
            unreadable = {} if index else self.unreadable
            plain = plain_step(member, stack.steps[index], member_batch, unreadable)
            if mismatched := plain.gradients.keys() ^ stack.shapes.keys():
                raise NotPackable(f"only some of its steps reach `{_short_name(min(mismatched))}`")
            if plain.logged.keys() != logged.keys():
                raise NotPackable("only some of its steps log the same names")
            scales, total_norm = self.scales[index], gradients[index].norm().item()
            pairs = {"loss": (losses[index].detach(), plain.loss)}
            pairs |= {f"`{_short_name(n)}`": (fixed[n][index], b) for n, b in plain.buffers.items()}
            for name, (stacked, expected) in pairs.items():
                _compare(name, stacked, expected, scales, VALUE_TOLERANCE)
            for name, expected in plain.logged.items():  # loosely: an accuracy moves in steps
                _compare(f"'{name}'", logged[name][index], expected, scales, LOGGED_TOLERANCE, 1e-3)
            for name, stacked in zip(
                stack.shapes, gradients[index].split(stack.sizes), strict=True
            ):
                expected, name = (
                    plain.gradients[name].flatten(),
                    f"gradient of `{_short_name(name)}`",
                )
                _compare(
                    name, stacked, expected, scales, GRADIENT_TOLERANCE, NEGLIGIBLE * total_norm
                )


def _compare(
    name: str,
    stacked: Tensor,
    plain: Tensor,
    scales: dict[str, float],
    tolerance: float,
    min_scale: float = 0,
) -> None:
    stacked, plain = stacked.float().nan_to_num(0, 0, 0), plain.float().nan_to_num(0, 0, 0)
    size, difference = torch.stack([plain.norm(), (stacked - plain).norm()]).tolist()
    scales[name] = max(scales.get(name, 0), size, min_scale)
    if difference > tolerance * scales[name]:
        raise NotPackable(f"its {name} differs when stacked")


class _RefuseUnstackable(TorchFunctionMode):
    """Refuses the embedding options that `vmap` silently gets wrong, for some batches only."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (nn.functional.embedding, nn.functional.embedding_bag):
            for option in ("padding_idx", "max_norm", "scale_grad_by_freq"):
                if kwargs.get(option) is not None and kwargs[option] is not False:
                    raise NotPackable(f"it has an embedding with {option}")
        return func(*args, **kwargs)


def _short_name(name: str) -> str:
    return name.removeprefix("model.")


@contextmanager
def _errors_as_not_packable(reason: str) -> Iterator[None]:
    """Turn any failure into `NotPackable`.

    A real fault in the module shows again, with its traceback, once the cell trains alone.
    """
    try:
        with torch.enable_grad(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", message="There is a performance drop")
            yield
    except NotPackable, torch.OutOfMemoryError:
        raise
    except Exception as error:
        if "randomness" in str(error):
            raise NotPackable(
                "its step draws random numbers, as nn.Dropout does "
                "(common.training.dropout.Dropout can be packed)"
            ) from None
        raise NotPackable(f"{reason} ({textwrap.shorten(describe(error), 200)})") from None


@contextmanager
def _preserve_tensors(tensors: Collection[Tensor]) -> Iterator[None]:
    values = [tensor.clone() for tensor in tensors]
    try:
        yield
    finally:
        for tensor, value in zip(tensors, values, strict=True):
            tensor.data.copy_(value)


@contextmanager
def _record_dropouts(step: Step) -> Iterator[list[tuple[str, torch.Size]]]:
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
def _use_stand_ins(model: nn.Module, stand_ins: Mapping[str, Any]) -> Iterator[None]:
    originals = []
    for name, stand_in in stand_ins.items():
        prefix, _, attribute = name.rpartition(".")
        values = vars(model.get_submodule(prefix))
        if attribute in values:
            originals.append((values, attribute, values[attribute]))
            values[attribute] = stand_in
    try:
        yield
    finally:
        for values, attribute, value in originals:
            values[attribute] = value
