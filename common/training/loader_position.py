"""Saving and restoring a run's position in its training loaders, which Lightning does not do.

To return to a position, the epoch starts again from the random state that it began with, and the
batches that were already used are discarded. So any loader resumes, whatever shuffles it.
"""

import math
import time
from types import SimpleNamespace
from typing import Any

import torch
from lightning import Trainer

from common.training.attributes import Attributes, copy_saved
from common.training.batches import SampledLoader
from common.training.randomness import random_state, set_random_state

BRIEF_BATCHES, BRIEF_SECONDS = 4, 0.1  # an epoch within both limits is "brief"


class LoaderPosition:
    def __init__(self, trainer: Trainer, fetcher: Any, device: torch.device) -> None:
        self._trainer, self._fetcher, self._device = trainer, fetcher, device
        self._loaders = fetcher.combined_loader.flattened
        self._sampled = isinstance(self._loaders[0], SampledLoader)
        self._train_attributes, self._all_attributes = (
            Attributes(of_loaders=True),
            Attributes(of_loaders=True),
        )
        if not self._sampled:
            for attributes in (self._train_attributes, self._all_attributes):
                attributes.watch({"train_dataloader": self._loaders})
        # Lightning reads one batch ahead in a loader that has no length.
        self._ahead = SimpleNamespace()
        val_loader = trainer.fit_loop.epoch_loop.val_loop._combined_loader
        self._val_loaders = val_loader.flattened if val_loader is not None else []
        self._all_attributes.watch({"val_dataloader": self._val_loaders, "ahead": self._ahead})
        # Workers that outlive an epoch carry their random state on, so every epoch is replayed.
        self._persistent = any(
            getattr(loader, "persistent_workers", False) for loader in self._loaders
        )
        self._epochs: list[dict[str, Any]] = []
        self._started = -math.inf
        self._brief = False

    @property
    def can_be_saved(self) -> bool:
        """False inside a brief epoch, whose starting state would cost too much to record."""
        return not self._brief or self._fetcher.done

    def start_epoch(self) -> None:
        """Record the state that the epoch starts from. Call this before its iterator is made."""
        if self._sampled:
            return
        if self._epochs:
            self._epochs[-1]["batches"] = self._fetcher.fetched
        if not self._persistent:
            self._epochs.clear()
            before, self._started = self._started, time.monotonic()
            few = (self._fetcher.length or math.inf) <= BRIEF_BATCHES
            self._brief = few and self._started - before < BRIEF_SECONDS
            if self._brief:
                return
        self._epochs.append(
            {
                "first": self._trainer.current_epoch == 0,
                "random": random_state(self._device),
                "attributes": copy_saved(self._train_attributes.save()),
            }
        )

    def state_dict(self) -> dict[str, Any]:
        self._ahead.batches = getattr(self._fetcher, "batches", [])
        state = {"fetched": self._fetcher.fetched, "attributes": self._all_attributes.save()}
        state["validating"] = [getattr(v, "_iterator", None) is not None for v in self._val_loaders]
        if self._sampled:
            return state | {"drawn": self._loaders[0].drawn}
        if self._epochs:
            self._epochs[-1]["batches"] = self._fetcher.fetched
        return state | {"epochs": self._epochs}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        fetcher = self._fetcher
        if self._sampled:
            self._loaders[0].drawn, fetcher.fetched = state["drawn"], state["fetched"]
        else:
            self._epochs = state["epochs"]
        for epoch in self._epochs:
            set_random_state(epoch["random"], self._device)
            self._train_attributes.restore(copy_saved(epoch["attributes"]))
            if not epoch["first"]:  # Lightning has already made the first epoch's iterator
                iter(fetcher)
            while fetcher.fetched < epoch["batches"]:
                self._discard_batch()
        self._ahead.batches = getattr(fetcher, "batches", [])
        # Persistent workers draw a seed only when they start, so they must not start again later.
        for loader, started in zip(self._val_loaders, state["validating"], strict=True):
            if started:
                iter(loader)
        self._all_attributes.restore(state["attributes"])

    def _discard_batch(self) -> None:
        batch = next(self._fetcher)
        if not isinstance(batch, tuple):  # an iterator, for `training_step(dataloader_iter)`
            next(batch)
