"""Recognising that a step cannot be compiled here, or was compiled wrongly.

Either way it runs uncompiled instead.
"""

import traceback
from collections.abc import Mapping

import torch
from torch import Tensor
from torch._dynamo.exc import TorchDynamoException

from common.errors import describe
from common.settings import BF16, TrainerSettings
from common.training.bf16 import has_native_bf16

# Relative tolerances for a compiled gradient. Fusing skips roundings, which moves one by about 1%
# in bf16.
FP32_TOLERANCE, BF16_TOLERANCE = 1e-2, 0.1


class Miscompiled(Exception):
    """The compiled step computes something else than the step does."""


def check_compiled_gradients(
    compiled: Tensor, uncompiled: Tensor, sizes: Mapping[str, int], settings: TrainerSettings
) -> None:
    """Compare two gradients, each [member, weights], in which the parameters have `sizes`."""
    tolerance = BF16_TOLERANCE if settings.precision == BF16 else FP32_TOLERANCE
    negligible = tolerance * uncompiled.norm(dim=1)  # a smaller gradient may be mere rounding
    parts = (each.split([*sizes.values()], dim=1) for each in (compiled, uncompiled))
    for name, actual, expected in zip(sizes, *parts, strict=True):
        allowed = tolerance * expected.norm(dim=1).maximum(negligible)
        close = (actual - expected).norm(dim=1) <= allowed
        if not (close | ~allowed.isfinite()).all():  # a diverged member fails by itself
            raise Miscompiled(f"compiling changes the gradient of `{name.removeprefix('model.')}`.")


def why_not_compilable(settings: TrainerSettings, device: torch.device) -> str | None:
    if device.type == "cuda" and settings.precision == BF16 and not has_native_bf16(device):
        return "torch compiles bf16 only for a card that has it."
    return None


def compiler_refusal(error: Exception) -> str | None:
    """Describe `error` if it is the compiler's: no C++ compiler, no Triton, too old a card.

    When the compiler skips a step that must be compiled whole, it raises a plain `RuntimeError`.
    """
    if isinstance(error, Miscompiled):
        return str(error)
    *_, (frame, _line) = traceback.walk_tb(error.__traceback__)
    from_compiler = frame.f_globals.get("__name__") == "torch._dynamo.eval_frame"
    if isinstance(error, TorchDynamoException) or (from_compiler and type(error) is RuntimeError):
        return describe(getattr(error, "inner_exception", error))
    return None
