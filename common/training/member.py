"""One cell while it trains, alone or in a pack: its fit, its history and its random state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from common.settings import TrainerSettings
from common.training import checkpoints
from common.training.callback import MemberCallback, evaluating
from common.training.fit import Fit
from common.training.randomness import random_state, set_random_state

Row = dict[str, float]  # one validation in the history: its step and its metrics


@dataclass(eq=False)
class Member:
    """A cell's fit, with the state that training keeps for it.

    Create the member straight after its fit: it takes the current random state as its own.
    """

    fit: Fit
    settings: TrainerSettings
    device: torch.device
    folder: Path  # for its checkpoints
    on_row: Callable[[Row], None] = lambda row: None
    on_failure: Callable[[str], None] = lambda cause: None
    on_remark: Callable[[str], None] = lambda remark: None
    on_update: Callable[[int], None] = lambda step: None  # before any checkpoint of that step
    also_save_at: int | None = None  # a step that gets a checkpoint without a validation
    history: list[Row] = field(default_factory=list)
    seconds: float = 0.0  # its share of the training time, summed over resumed runs
    failed: bool = False

    def __post_init__(self) -> None:
        self.random = random_state(self.device)
        self.callbacks: list[MemberCallback] = []
        self.set_callbacks(self.fit.callbacks)

    def set_callbacks(self, callbacks: Any) -> None:
        """Keep the `MemberCallback`s among `callbacks`. The member calls those itself."""
        self.callbacks = [c for c in callbacks if isinstance(c, MemberCallback)]
        for position, callback in enumerate(self.callbacks):
            callback.leave_to_cell(position)

    @contextmanager
    def use_random_state(self) -> Iterator[None]:
        """Switch to this cell's random state, so that other cells do not affect its draws."""
        set_random_state(self.random, self.device)
        try:
            yield
        finally:
            self.random = random_state(self.device)

    def validate(self, step: int) -> Row:
        """Run each callback's validation in eval mode, and return all their scores."""
        row: Row = {}
        if self.callbacks:
            with evaluating(self.fit.model):
                for callback in self.callbacks:
                    row |= callback.validate(step, self.fit.model)
        return row

    def record(self, row: Row) -> None:
        """Add `row` to the history, merging it into the last row if that has the same step."""
        if self.history and self.history[-1]["step"] == row["step"]:
            row = self.history.pop() | row
        self.history.append(row)
        self.on_row(row)

    def fail_as_diverged(self, step: int) -> None:
        self.failed = True
        checkpoints.discard(self.folder)  # they may hold the fault, so a retry starts afresh
        self.on_failure(f"The loss or a weight is not finite (NaN or infinite) by step {step}.")

    def conclude(self) -> dict[str, Any]:
        """Let each callback finish, and return their evidence for the manifest."""
        self.fit.model.eval()
        with torch.no_grad():
            conclusions = [callback.conclude(self.fit.model) for callback in self.callbacks]
        return {key: value for evidence in conclusions for key, value in evidence.items()}

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "seconds": self.seconds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history, self.seconds = state["history"], state["seconds"]
        for row in self.history:
            self.on_row(row)
