"""Recognising that a step cannot be compiled here, so that it can run uncompiled instead."""

import traceback

import torch
from torch._dynamo.exc import TorchDynamoException

from common.errors import describe
from common.settings import BF16, TrainerSettings
from common.training.bf16 import has_native_bf16


def why_not_compilable(settings: TrainerSettings, device: torch.device) -> str | None:
    if device.type == "cuda" and settings.precision == BF16 and not has_native_bf16(device):
        return "torch compiles bf16 only for a card that has it."
    return None


def compiler_refusal(error: Exception) -> str | None:
    """Describe `error` if it is the compiler's: no C++ compiler, no Triton, too old a card.

    When the compiler skips a step that must be compiled whole, it raises a plain `RuntimeError`.
    """
    *_, (frame, _line) = traceback.walk_tb(error.__traceback__)
    from_compiler = frame.f_globals.get("__name__") == "torch._dynamo.eval_frame"
    if isinstance(error, TorchDynamoException) or (from_compiler and type(error) is RuntimeError):
        return describe(getattr(error, "inner_exception", error))
    return None
