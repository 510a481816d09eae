"""A fit as a plain Lightning job, for Hydra's own multirun.

It has the same initial weights, batches and schedule as ours. Like ours it uses fused AdamW and
flushes denormal numbers, and it has no logger, checkpoint or progress bar to slow it.
"""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hydra
import numpy as np
import torch
from hydra.core.config_store import ConfigStore
from lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn

from benchmarks.plain_decoder import PlainDecoder
from benchmarks.plain_layers import plain_names
from common.models.decoder import Decoder
from common.settings import TrainerSettings
from common.training.fit import Batch, Fit
from common.training.optimizer import learning_rate
from common.training.sampler import BLOCK


class PlainFit(LightningModule):
    def __init__(self, model: Any, settings: TrainerSettings) -> None:
        super().__init__()
        self.model, self.settings = model, settings

    def training_step(self, batch: Batch) -> Tensor:
        return self.model.loss(batch)

    def configure_optimizers(self) -> Any:
        settings = self.settings
        optimizer = plain_optimizer(self.model, settings)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: learning_rate(step + 1, settings) / settings.lr
        )
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def plain_optimizer(model: nn.Module, settings: TrainerSettings) -> torch.optim.Optimizer:
    return torch.optim.AdamW(
        model.parameters(),
        settings.lr,
        settings.betas,
        weight_decay=settings.weight_decay,
        fused=True,
    )


def batch_order(fit: Fit, steps: int) -> Tensor:
    """The examples of each batch, [step, row]. A row that a step leaves empty is negative."""
    blocks = [fit.sampler.block(number) for number in range(math.ceil(steps / BLOCK))]
    return torch.from_numpy(np.concatenate(blocks)[:steps])


def plain_fit(
    fit: Fit, settings: TrainerSettings, callbacks: Sequence[Callback] = ()
) -> PlainDecoder:
    assert isinstance(fit.model, Decoder)
    return plain_training(PlainDecoder(fit.model.size), fit, fit.rows, settings, callbacks)


def plain_training[M: nn.Module](
    model: M, fit: Fit, rows: Batch, settings: TrainerSettings, callbacks: Sequence[Callback]
) -> M:
    """Train `model` from the fit's initial weights, on the `rows` that its sampler draws."""
    model.load_state_dict(plain_names(fit.model.state_dict()))
    batches = (
        {key: value[index[index >= 0]] for key, value in rows.items()}
        for index in batch_order(fit, settings.max_steps)
    )
    trainer = Trainer(
        accelerator="cpu",
        max_steps=settings.max_steps,
        gradient_clip_val=settings.clip,
        callbacks=[*callbacks],
        barebones=True,
    )
    trainer.fit(PlainFit(model, settings), batches)
    return model.eval()


@dataclass
class Config:
    folder: str
    cell: int


def run_under_hydra(job: Callable[[str, Path], None]) -> None:
    """Call `job` with the recipe in `<folder>/<cell>.json` and a folder for its output."""

    def main(config: Config) -> None:
        logging.disable(logging.WARNING)
        torch.set_flush_denormal(True)
        cell_folder = Path(config.folder, str(config.cell))
        job(cell_folder.with_suffix(".json").read_text(), cell_folder)

    ConfigStore.instance().store("plain", Config)
    hydra.main(config_name="plain", version_base="1.3")(main)()
