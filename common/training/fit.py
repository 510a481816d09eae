"""What a study's `train` returns: one model, its batches and its callbacks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lightning import Callback, LightningDataModule, LightningModule
from lightning.pytorch.utilities.compile import from_compiled
from torch import Tensor
from torch._dynamo import OptimizedModule

from common.errors import WithheldError
from common.training.callback import MemberCallback
from common.training.sampler import BalancedSampler

__all__ = ["Batch", "Fit", "Loaders", "MemberCallback", "NoTraining"]

Batch = Mapping[str, Tensor]
_NO_BATCHES = BalancedSampler.uniform(0, 1, 1)


@dataclass(frozen=True)
class Loaders:
    """The data arguments of `Trainer.fit`."""

    train_dataloaders: Any = None
    val_dataloaders: Any = None
    datamodule: LightningDataModule | None = None


@dataclass(frozen=True)
class NoTraining:
    """What `train` returns for a stage without a model, such as an evaluation of earlier stages.

    The run stores no weights, and `predict` is given `predictor` in place of a model.
    """

    predictor: Any = None


@dataclass(frozen=True)
class Fit:
    """A LightningModule on batches that `sampler` draws from `rows`. Only these can be packed.

    A batch holds the sampled `rows`, and `weight`: 1 for a drawn example, 0 for padding.
    """

    model: LightningModule
    rows: Batch  # each [example, ...]
    sampler: BalancedSampler
    callbacks: Sequence[Callback] = field(default=())
    loaders: Loaders | None = None  # in place of `rows` and `sampler`

    def __post_init__(self) -> None:
        if isinstance(self.model, OptimizedModule):
            object.__setattr__(self, "model", from_compiled(self.model))
        if isinstance(self.callbacks, Callback):
            object.__setattr__(self, "callbacks", [self.callbacks])
        if not isinstance(self.model, LightningModule):
            raise WithheldError(
                f"The model {type(self.model).__name__} is not a `lightning.LightningModule`. "
                "Import that class from `lightning`, not from `pytorch_lightning`."
            )
        if not (isinstance(self.rows, Mapping) and isinstance(self.sampler, BalancedSampler)):
            raise WithheldError(
                "`Fit(model, rows, sampler)` takes a dict of tensors and a BalancedSampler. For a "
                "DataLoader or a LightningDataModule, use `Fit.from_loaders(model, ...)`."
            )
        for callback in self.callbacks or ():
            if not isinstance(callback, Callback):
                raise WithheldError(
                    f"The callback {type(callback).__name__} is not a `lightning.Callback`."
                )

    @classmethod
    def from_loaders(
        cls,
        model: LightningModule,
        train_dataloaders: Any = None,
        val_dataloaders: Any = None,
        datamodule: LightningDataModule | None = None,
        callbacks: Sequence[Callback] | None = (),
    ) -> Fit:
        """Take the data that `Trainer.fit` takes. With no loader, the model's hooks supply it."""
        if isinstance(train_dataloaders, LightningDataModule):
            train_dataloaders, datamodule = None, train_dataloaders
        loaders = Loaders(train_dataloaders, val_dataloaders, datamodule)
        return cls(model, {}, _NO_BATCHES, callbacks or (), loaders)

    @classmethod
    def untrained(cls, model: LightningModule) -> Fit:
        """Wrap a model that needs no training. Its weights are stored, and `predict` gets it."""
        return cls(model, {}, _NO_BATCHES)
