"""The checkpoint of a cell that trains alone: Lightning's, plus the state that it leaves out."""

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
from common.training.loader_position import LoaderPosition
from common.training.logged import logged_state, restore_logged
from common.training.randomness import random_state, set_random_state

RESUME_PATH = "the cell's checkpoint"  # a `ckpt_path` that only `LoadedCheckpoint` can open


class CannotResume(Exception):
    """The checkpoint is intact, but a fresh model cannot be put back into its state."""


class LoadedCheckpoint(TorchCheckpointIO):
    """Hands Lightning a checkpoint that was already read and checked."""

    def __init__(self, checkpoint: dict[str, Any]) -> None:
        self.checkpoint = checkpoint

    def load_checkpoint(self, path: str | Path, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if path != RESUME_PATH:
            return super().load_checkpoint(path, *args, **kwargs)
        checkpoint, self.checkpoint = self.checkpoint, {}
        return checkpoint


def stateless_callbacks(callbacks: list[Callback]) -> dict[str, Callback]:
    """Return the user's callbacks without a `state_dict`, whose attributes are saved instead."""
    return {
        f"callback{position}": callback
        for position, callback in enumerate(callbacks)
        if not (_is_builtin(callback) or overrides(callback, "state_dict", Callback))
    }


def _is_builtin(callback: Callback) -> bool:
    return type(callback).__module__.startswith("lightning.")


class TrainerState:
    """Saves and restores all that a `Trainer` needs to resume exactly, even in mid-epoch."""

    def __init__(self, trainer: Trainer, device: torch.device) -> None:
        self._trainer, self._device = trainer, device
        self._attributes = Attributes()
        self.loader_position: LoaderPosition | None = None

    def watch(self, model: LightningModule) -> None:
        """Start tracking the attributes of the model, the datamodule and the callbacks.

        Call this after `setup`, whose data need not be saved, and before the other hooks.
        """
        trainer: Any = self._trainer
        roots = {"model": model, "datamodule": trainer.datamodule}
        self._attributes.watch(roots | stateless_callbacks(trainer.callbacks))

    def check(self) -> None:
        """Before the first step, refuse any state that could not be stored or loaded."""
        checkpoint = self._lightning_checkpoint()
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
        assert self.loader_position is not None
        accumulates = trainer.accumulate_grad_batches > 1 or not model.automatic_optimization
        return {
            "lightning": self._lightning_checkpoint(),
            "attributes": self._attributes.save(),
            "place": self.loader_position.state_dict(),
            "logged": logged_state(trainer),
            "gradients": [p.grad for p in model.parameters()] if accumulates else [],
            "should_stop": trainer.should_stop,
            "accumulate_grad_batches": trainer.accumulate_grad_batches,
            "random": random_state(self._device),
        }

    def _lightning_checkpoint(self) -> dict[str, Any]:
        checkpoint = self._trainer._checkpoint_connector.dump_checkpoint(weights_only=False)
        # A resume builds the model and the data anew, and their arguments may be of any class.
        return {key: v for key, v in checkpoint.items() if "hyper_parameters" not in key}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore the state, after Lightning has loaded its own checkpoint.

        Optimisers and callbacks are loaded again, since hooks such as `on_train_start` may have
        reset them.
        """
        trainer: Any = self._trainer
        assert self.loader_position is not None
        trainer.strategy.load_optimizer_state_dict(state["lightning"])
        for callback in trainer.callbacks:
            saved = state["lightning"]["callbacks"].get(callback.state_key)
            if saved and not _is_builtin(callback):
                callback.load_state_dict(saved)
        self.loader_position.load_state_dict(state["place"])
        self._attributes.restore(state["attributes"])
        restore_logged(trainer, state["logged"])
        for parameter, gradient in zip(
            trainer.lightning_module.parameters(), state["gradients"], strict=False
        ):
            parameter.grad = gradient
        trainer.should_stop = state["should_stop"]
        trainer.accumulate_grad_batches = state["accumulate_grad_batches"]
        set_random_state(state["random"], self._device)
