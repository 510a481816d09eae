"""A decoder's fit as a plain Lightning job, for Hydra's own multirun.

It has the same initial weights, batches and schedule as ours, and no logger, checkpoint or progress
bar to slow it.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hydra
import numpy as np
import torch
from hydra.core.config_store import ConfigStore
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from benchmarks.plain_decoder import PlainDecoder
from benchmarks.plain_layers import plain_names
from common.models.decoder import Decoder
from common.settings import TrainerSettings
from common.training.fit import Batch, Fit
from common.training.optimizer import learning_rate
from common.training.sampler import BLOCK


class PlainFit(LightningModule):
    def __init__(self, model: PlainDecoder, settings: TrainerSettings) -> None:
        super().__init__()
        self.model, self.settings = model, settings

    def training_step(self, batch: Batch) -> Tensor:
        return self.model.loss(batch)

    def configure_optimizers(self) -> Any:
        settings = self.settings
        optimizer = torch.optim.AdamW(
            self.parameters(), settings.lr, settings.betas, weight_decay=settings.weight_decay
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: learning_rate(step + 1, settings) / settings.lr
        )
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def plain_fit(
    fit: Fit, settings: TrainerSettings, callbacks: Sequence[Callback] = ()
) -> PlainDecoder:
    assert isinstance(fit.model, Decoder)
    model, steps = PlainDecoder(fit.model.size), settings.max_steps
    model.load_state_dict(plain_names(fit.model.state_dict()))
    order = np.concatenate([fit.sampler.block(n) for n in range(-(-steps // BLOCK))])[:steps]
    batches = (
        {key: rows[index] for key, rows in fit.rows.items()} for index in torch.tensor(order)
    )
    trainer = Trainer(
        accelerator="cpu",
        max_steps=steps,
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
        cell_folder = Path(config.folder, str(config.cell))
        job(cell_folder.with_suffix(".json").read_text(), cell_folder)

    ConfigStore.instance().store("plain", Config)
    hydra.main(config_name="plain", version_base="1.3")(main)()
