"""One cell's place in a pack: its fit, its history and its fate."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from common.training import checkpoints
from common.training.fit import Fit

Row = dict[str, float]


@dataclass
class Member:
    fit: Fit
    seed: int
    folder: Path  # for its checkpoints
    on_row: Callable[[Row], None] = lambda row: None
    on_failure: Callable[[str], None] = lambda cause: None
    history: list[Row] = field(default_factory=list)
    seconds: float = 0.0  # its share of the pack's time, over all attempts
    failed: bool = False

    def validate(self, step: int, training: Row) -> None:
        row: Row = {"step": step, **training}
        self.fit.model.eval()
        with torch.no_grad():
            for callback in self.fit.callbacks:
                row |= callback.validate(step, self.fit.model)
        self.fit.model.train()
        self.history.append(row)
        self.on_row(row)

    def fail(self, cause: str) -> None:
        self.failed = True
        checkpoints.discard(self.folder)  # they may hold the fault, so a retry starts afresh
        self.on_failure(cause)

    def conclude(self) -> dict[str, Any]:
        self.fit.model.eval()
        with torch.no_grad():
            conclusions = [callback.conclude(self.fit.model) for callback in self.fit.callbacks]
        return {key: value for each in conclusions for key, value in each.items()}

    def state_dict(self) -> dict[str, Any]:
        callbacks = [callback.state_dict() for callback in self.fit.callbacks]
        return {"history": self.history, "seconds": self.seconds, "callbacks": callbacks}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history, self.seconds = state["history"], state["seconds"]
        for callback, own in zip(self.fit.callbacks, state["callbacks"], strict=True):
            callback.load_state_dict(own)
