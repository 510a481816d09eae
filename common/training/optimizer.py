"""The optimiser and the schedule that the `trainer` settings describe."""

import math
import pkgutil
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from common.errors import UsageError, describe
from common.settings import TrainerSettings
from common.training.signatures import parameter_names


def learning_rate(step: int, settings: TrainerSettings) -> float:
    """Return the rate of update `step`, counted from 1: linear warm-up, then any cosine decay."""
    step = min(step, settings.max_steps)
    if step <= settings.warmup_steps:
        return settings.lr * step / settings.warmup_steps
    if settings.final_lr is None:
        return settings.lr
    progress = (step - settings.warmup_steps) / (settings.max_steps - settings.warmup_steps)
    return (
        settings.final_lr
        + (settings.lr - settings.final_lr) * (1 + math.cos(math.pi * progress)) / 2
    )


def build_optimizer(parameters: Iterable[Tensor], settings: TrainerSettings) -> Optimizer:
    """Build the optimiser that `settings` name. AdamW is fused, unless they say otherwise."""
    parameters, target = [*parameters], settings.optimizer.target
    optimizer_class = pkgutil.resolve_name(target)
    accepted = parameter_names(optimizer_class)
    arguments: dict[str, Any] = {"lr": settings.lr}
    if "betas" in accepted:
        arguments["betas"] = settings.betas
    if "weight_decay" in accepted or settings.weight_decay:
        arguments["weight_decay"] = settings.weight_decay
    if optimizer_class is torch.optim.AdamW and not settings.optimizer.arguments.get("foreach"):
        arguments["fused"] = all(parameter.is_floating_point() for parameter in parameters)
    try:
        optimizer = optimizer_class(parameters, **arguments | settings.optimizer.arguments)
    except (TypeError, ValueError) as error:
        remedy = " Set trainer.weight_decay=0." if "weight_decay" in str(error) else ""
        raise UsageError(f"Cannot build {target}: {describe(error)}.{remedy}") from None
    if not isinstance(optimizer, Optimizer):
        raise UsageError(f"'trainer.optimizer' names {target}, which is not a torch optimiser.")
    # Lightning refuses to clip for a fused optimiser, in case the gradients are scaled. In bf16
    # they never are.
    vars(optimizer).pop("_step_supports_amp_scaling", None)
    return optimizer


def check_optimizer(settings: TrainerSettings) -> None:
    build_optimizer([torch.zeros(2, 2, requires_grad=True)], settings)


def build_optimizer_and_schedule(parameters: Iterable[Tensor], settings: TrainerSettings) -> Any:
    """Build what `configure_optimizers` returns: the optimiser, with its schedule if it has one."""
    optimizer = build_optimizer(parameters, settings)
    if not settings.warmup_steps and settings.final_lr is None:
        return optimizer
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda updates: learning_rate(updates + 1, settings) / settings.lr
    )
    return [optimizer], [{"scheduler": schedule, "interval": "step"}]
