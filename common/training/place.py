"""A run's place in its training loaders, which Lightning does not restore.

Going back to it starts the epoch again from the random state that it had, and discards the batches
that were already used. So any loader resumes, whatever shuffles it.
"""

import math
import time
from types import SimpleNamespace
from typing import Any

import torch
from lightning import Trainer

from common.training.attributes import Attributes, copied
from common.training.batches import SampledLoader
from common.training.randomness import random_state, set_random_state

BRIEF_BATCHES, BRIEF_SECONDS = 4, 0.1


class LoaderPlace:
    def __init__(self, trainer: Trainer, fetcher: Any, device: torch.device) -> None:
        self._trainer, self._fetcher, self._device = trainer, fetcher, device
        self._loaders = fetcher.combined_loader.flattened
        self._sampled = isinstance(self._loaders[0], SampledLoader)
        self._training, self._every = Attributes(of_loaders=True), Attributes(of_loaders=True)
        if not self._sampled:
            for attributes in (self._training, self._every):
                attributes.watch({"train_dataloader": self._loaders})
        # Lightning reads one batch ahead in a loader that has no length.
        self._ahead = SimpleNamespace()
        validating = trainer.fit_loop.epoch_loop.val_loop._combined_loader
        self._validating = validating.flattened if validating is not None else []
        self._every.watch({"val_dataloader": self._validating, "ahead": self._ahead})
        # Workers that outlive an epoch carry their random state on, so every epoch is replayed.
        self._persistent = any(getattr(each, "persistent_workers", False) for each in self._loaders)
        self._epochs: list[dict[str, Any]] = []
        self._started = -math.inf
        self._brief = False

    @property
    def can_be_saved(self) -> bool:
        """Noting each start of a very brief epoch would cost too much, so it saves at its end."""
        return not self._brief or self._fetcher.done

    def start_epoch(self) -> None:
        """Call it before the epoch's iterator is made."""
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
                "attributes": copied(self._training.save()),
            }
        )

    def state_dict(self) -> dict[str, Any]:
        self._ahead.batches = getattr(self._fetcher, "batches", [])
        state = {"fetched": self._fetcher.fetched, "attributes": self._every.save()}
        state["validating"] = [getattr(v, "_iterator", None) is not None for v in self._validating]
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
            self._training.restore(copied(epoch["attributes"]))
            if not epoch["first"]:  # whose iterator Lightning made before any hook ran
                iter(fetcher)
            while fetcher.fetched < epoch["batches"]:
                self._discard_batch()
        self._ahead.batches = getattr(fetcher, "batches", [])
        # Persistent workers draw a seed only when they start, so they must not start again later.
        for loader, started in zip(self._validating, state["validating"], strict=True):
            if started:
                iter(loader)
        self._every.restore(state["attributes"])

    def _discard_batch(self) -> None:
        batch = next(self._fetcher)
        if not isinstance(batch, tuple):  # an iterator, for `training_step(dataloader_iter)`
            next(batch)
