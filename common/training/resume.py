"""The checkpoint of a cell that trains alone: Lightning's own, and all that it leaves out."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO

from common.errors import WithheldError
from common.training import checkpoints
from common.training.attributes import Attributes
from common.training.hooks import overrides
from common.training.logged import logged_state, restore_logged
from common.training.place import LoaderPlace
from common.training.randomness import random_state, set_random_state

RESUME = "the cell's checkpoint"  # as `ckpt_path`


class CannotResume(Exception):
    """The checkpoint is whole, but a fresh model cannot be put back into its state."""


class LoadedCheckpoint(TorchCheckpointIO):
    """Hands Lightning a checkpoint that was already read and checked."""

    def __init__(self, checkpoint: dict[str, Any]) -> None:
        self.checkpoint = checkpoint

    def load_checkpoint(self, path: str | Path, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if path != RESUME:
            return super().load_checkpoint(path, *args, **kwargs)
        checkpoint, self.checkpoint = self.checkpoint, {}
        return checkpoint


def stateless(callbacks: list[Callback]) -> dict[str, Callback]:
    """A user's callbacks that have no `state_dict`, so that their attributes are saved instead."""
    return {
        f"callback{position}": callback
        for position, callback in enumerate(callbacks)
        if not (_is_lightnings(callback) or overrides(callback, "state_dict", Callback))
    }


def _is_lightnings(callback: Callback) -> bool:
    return type(callback).__module__.startswith("lightning.")


class TrainerState:
    def __init__(self, trainer: Trainer, device: torch.device) -> None:
        self._trainer, self._device = trainer, device
        self._attributes = Attributes()
        self.place: LoaderPlace | None = None

    def watch(self, model: LightningModule) -> None:
        """Call it after `setup`, whose data need not be saved, and before the other hooks."""
        trainer: Any = self._trainer
        roots = {"model": model, "datamodule": trainer.datamodule}
        self._attributes.watch(roots | stateless(trainer.callbacks))

    def check(self) -> None:
        """Before the first step, refuse what could not be stored or loaded."""
        checkpoint = self._lightnings()
        name = type(self._trainer.lightning_module).__name__
        for key, value in checkpoint.pop("state_dict", {}).items():
            if not isinstance(value, torch.Tensor):
                raise WithheldError(
                    f"The state_dict of {name} holds '{key}', which is not a tensor, so its "
                    "weights could not be stored. Keep that value in a buffer."
                )
        checkpoints.check_loadable(checkpoint, f"{name} and its callbacks")

    def state_dict(self) -> dict[str, Any]:
        trainer, model = self._trainer, self._trainer.lightning_module
        assert self.place is not None
        accumulates = trainer.accumulate_grad_batches > 1 or not model.automatic_optimization
        return {
            "lightning": self._lightnings(),
            "attributes": self._attributes.save(),
            "place": self.place.state_dict(),
            "logged": logged_state(trainer),
            "gradients": [p.grad for p in model.parameters()] if accumulates else [],
            "should_stop": trainer.should_stop,
            "accumulate_grad_batches": trainer.accumulate_grad_batches,
            "random": random_state(self._device),
        }

    def _lightnings(self) -> dict[str, Any]:
        checkpoint = self._trainer._checkpoint_connector.dump_checkpoint(weights_only=False)
        # A resume builds the model and the data anew, and their arguments may be of any class.
        return {key: v for key, v in checkpoint.items() if "hyper_parameters" not in key}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Lightning has loaded its part. Hooks such as `on_train_start` may have reset it since."""
        trainer: Any = self._trainer
        assert self.place is not None
        trainer.strategy.load_optimizer_state_dict(state["lightning"])
        for callback in trainer.callbacks:
            saved = state["lightning"]["callbacks"].get(callback.state_key)
            if saved and not _is_lightnings(callback):
                callback.load_state_dict(saved)
        self.place.load_state_dict(state["place"])
        self._attributes.restore(state["attributes"])
        restore_logged(trainer, state["logged"])
        for parameter, gradient in zip(
            trainer.lightning_module.parameters(), state["gradients"], strict=False
        ):
            parameter.grad = gradient
        trainer.should_stop = state["should_stop"]
        trainer.accumulate_grad_batches = state["accumulate_grad_batches"]
        set_random_state(state["random"], self._device)
