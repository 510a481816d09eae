"""A Lightning callback that needs only the model, so that it also works in a pack."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import nn


class MemberCallback(Callback):
    """Override `validate` and `conclude`. Both see the model in eval mode, without gradients.

    Under your own `Trainer`, `validate` runs at each validation and at the end. Without a
    validation loader, it runs every `val_check_interval` batches, or else after each epoch. Its
    scores are logged, and what `conclude` returned is in `conclusion` after the fit.
    """

    conclusion: Mapping[str, Any] = {}
    _position: int | None = None  # its index among a cell's callbacks; None outside a cell
    _validated_at: int | None = None

    def validate(self, step: int, model: Any) -> dict[str, float]:
        """Return scores for the history. Called at each validation and at the last step."""
        return {}

    def conclude(self, model: Any) -> dict[str, Any]:
        """Return evidence for the manifest. Any weights that it loads into `model` are stored."""
        return {}

    @property
    def state_key(self) -> str:
        return self._generate_state_key(position=self._position)

    def leave_to_cell(self, position: int) -> None:
        """Turn the hooks below off, since a cell calls `validate` and `conclude` itself."""
        self._position = position

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any) -> None:
        if self._position is None and not trainer.enable_validation:
            every = trainer.val_check_interval
            if isinstance(every, int) and (trainer.fit_loop.total_batch_idx + 1) % every == 0:
                self._validate_once(trainer, pl_module)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._validate_once(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not (trainer.enable_validation or isinstance(trainer.val_check_interval, int)):
            self._validate_once(trainer, pl_module)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._validate_once(trainer, pl_module)

    def on_fit_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self._position is None and self._validated_at is not None:
            self._validated_at = None
            with evaluating(pl_module):
                self.conclusion = self.conclude(pl_module)

    def _validate_once(self, trainer: Trainer, model: LightningModule) -> None:
        if self._position is not None or self._validated_at == trainer.global_step:
            return
        self._validated_at = trainer.global_step
        with evaluating(model):
            scores = self.validate(trainer.global_step, model)
        offer_to_monitors(trainer, scores)
        for logger in trainer.loggers:
            logger.log_metrics(scores, trainer.global_step)


def offer_to_monitors(trainer: Trainer, scores: Mapping[str, float]) -> None:
    """Let `EarlyStopping`, `ModelCheckpoint` and plateau schedulers watch these scores."""
    trainer.callback_metrics.update({name: torch.tensor(score) for name, score in scores.items()})


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Use eval mode without gradients, then restore each layer's mode, as Lightning does."""
    modes = [(layer, layer.training) for layer in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for layer, training in modes:
            layer.training = training
