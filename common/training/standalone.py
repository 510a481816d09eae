"""Training one fit outside any store, as a study's own command may need to."""

from collections.abc import Callable
from pathlib import Path

import torch

from common.errors import WithheldError
from common.settings import TrainerSettings
from common.training import checkpoints
from common.training.alone import train_alone
from common.training.fit import Fit
from common.training.member import Member


def train_in_folder(
    fit: Fit,
    settings: TrainerSettings,
    device: torch.device,
    folder: Path,
    on_validation: Callable[[dict[str, float]], None] = lambda scores: None,
    if_diverged: str = "",
    on_step: Callable[[int], None] = lambda step: None,
) -> None:
    """Train `fit.model` as a cell would be trained, resuming from any checkpoint in `folder`.

    `if_diverged` is the advice that ends the error message when the loss is not finite.
    """

    def fail(cause: str) -> None:
        raise WithheldError(f"{cause} {if_diverged}".strip())

    member = Member(fit, settings, device, folder, on_validation, fail)
    train_alone(member, start=max(checkpoints.saved_steps(folder)), on_step=on_step)
