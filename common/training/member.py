"""One cell in training, alone or in a pack: its fit, its history and its fate."""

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

Row = dict[str, float]


@dataclass(eq=False)
class Member:
    """Make it straight after its fit, since it goes on from the random state that it finds."""

    fit: Fit
    settings: TrainerSettings
    device: torch.device
    folder: Path  # for its checkpoints
    on_row: Callable[[Row], None] = lambda row: None
    on_failure: Callable[[str], None] = lambda cause: None
    on_remark: Callable[[str], None] = lambda text: None
    history: list[Row] = field(default_factory=list)
    seconds: float = 0.0  # its share of the training time, over all attempts
    failed: bool = False

    def __post_init__(self) -> None:
        self.random = random_state(self.device)
        self.callbacks: list[MemberCallback] = []
        self.adopt(self.fit.callbacks)

    def adopt(self, callbacks: Any) -> None:
        """From now on it calls the `MemberCallback`s among these, and no others."""
        self.callbacks = [each for each in callbacks if isinstance(each, MemberCallback)]
        for position, callback in enumerate(self.callbacks):
            callback.leave_to_cell(position)

    @contextmanager
    def own_randomness(self) -> Iterator[None]:
        """Whatever runs inside draws what it would if this cell had the process to itself."""
        set_random_state(self.random, self.device)
        try:
            yield
        finally:
            self.random = random_state(self.device)

    def scores(self, step: int) -> Row:
        row: Row = {}
        if self.callbacks:
            with evaluating(self.fit.model):
                for callback in self.callbacks:
                    row |= callback.validate(step, self.fit.model)
        return row

    def record(self, row: Row) -> None:
        if self.history and self.history[-1]["step"] == row["step"]:
            row = self.history.pop() | row
        self.history.append(row)
        self.on_row(row)

    def fail_as_diverged(self, step: int) -> None:
        self.failed = True
        checkpoints.discard(self.folder)  # they may hold the fault, so a retry starts afresh
        self.on_failure(f"The loss or a weight is not finite (NaN or infinite) by step {step}.")

    def conclude(self) -> dict[str, Any]:
        self.fit.model.eval()
        with torch.no_grad():
            conclusions = [callback.conclude(self.fit.model) for callback in self.callbacks]
        return {key: value for each in conclusions for key, value in each.items()}

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "seconds": self.seconds}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history, self.seconds = state["history"], state["seconds"]
        for row in self.history:
            self.on_row(row)
