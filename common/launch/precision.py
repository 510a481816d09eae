"""Choosing the precision that a cell really trains in, on the device that it has come to.

A recipe's precision is part of its run's name, which must be the same on every machine. So the
fallback to fp32 leaves the recipe alone, and the manifest records what ran.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch

from common.experiment.cell import Cell
from common.experiment.options import Launch
from common.settings import BF16, FP32
from common.training import checkpoints
from common.training.bf16 import has_native_bf16


def on_device(cell: Cell, device: torch.device, launch: Launch) -> Cell:
    """Return the cell as it is to train. One that has a checkpoint keeps the precision of that."""
    if cell.recipe.trainer.precision != BF16:
        return cell
    native, precision = has_native_bf16(device), cell.run.note("precision").get("precision")
    if precision is None or checkpoints.saved_steps(cell.run.work) == {0}:
        precision = FP32 if launch.fp32_fallback and not native else BF16
        cell.run.write_note("precision", {"precision": precision})
    if precision == FP32:
        cell.run.log(f"training in {FP32} in place of {BF16}, under launch.fp32_fallback")
    elif not native:
        cell.run.log(f"this device has no bf16, so {BF16} is emulated, which is slow")
    return replace(cell, in_fp32=precision == FP32)


def warning_for(devices: Sequence[str], launch: Launch) -> str | None:
    """Say what will become of cells in bf16 on these devices, unless all of them have it."""
    kinds = dict.fromkeys(name if name.startswith("cuda") else "cpu" for name in devices)
    if not (lacking := ", ".join(name for name in kinds if not has_native_bf16(name))):
        return None
    if launch.fp32_fallback:
        return (
            f"There is no bf16 on {lacking}, so cells that start there train in fp32, and the "
            "report says so. launch.fp32_fallback=false emulates bf16 instead, which is slow."
        )
    return (
        f"There is no bf16 on {lacking}, so it is emulated there, which is slow. "
        "trainer.precision=32 or launch.fp32_fallback=true trains in fp32 instead."
    )
