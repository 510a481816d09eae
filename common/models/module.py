"""The base class that lets the shared models train under any Lightning `Trainer`."""

import torch
from lightning import LightningModule
from torch import Tensor

from common.training.fit import Batch
from common.training.hooks import fallback


class SupervisedModule(LightningModule):
    """A subclass supplies `training_step`, and a `mean_loss` that accepts any mix of rows."""

    lr = 1e-3  # under your own Trainer; in a study, the `trainer` settings build the optimiser

    def mean_loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    @fallback
    def validation_step(self, batch: Batch, batch_idx: int = 0, dataloader_idx: int = 0) -> None:
        size = len(next(iter(batch.values())))
        self.log("validation/loss", self.mean_loss(batch), batch_size=size)

    @fallback
    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), self.lr, betas=(0.9, 0.98))


def weighted_mean(losses: Tensor, batch: Batch) -> Tensor:
    """Average over a batch's rows. A sampler's batch has `weight`, which is 0 for padding."""
    if "weight" not in batch:
        return losses.mean()
    return (losses * batch["weight"]).sum() / batch["weight"].sum()
