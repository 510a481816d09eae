"""Snapshots: a cell's weights along the way, and what `predict` makes of each.

Training only writes the weights. They are predicted from afterwards, on a model of their own, so
that nothing which `predict` does can disturb the training.
"""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd
import safetensors.torch

from common.experiment.cell import Cell
from common.files import write_bytes
from common.launch.model_state import ModelState
from common.launch.restore import CannotRestore, fresh_model, restore_or_explain
from common.launch.stages import call_predict, weights_of
from common.store.data import Dataset
from common.store.runs import SNAPSHOTS, STATE, WEIGHTS, Run
from common.store.workspace import Workspace
from common.training.step import NotPackable, without_trainer


class Snapshots:
    """Writes snapshots to the run's work folder. Any after step `start` are deleted as outdated."""

    def __init__(self, model: ModelState, start: int) -> None:
        self.model, self.run, self.step = model, model.cell.run, start
        self.every = model.cell.recipe.trainer.snapshot_every
        self.folder = self.run.work / SNAPSHOTS
        for step in self._steps():
            if step > start:
                shutil.rmtree(self.folder / str(step))

    def _steps(self) -> list[int]:
        return sorted(int(folder.name) for folder in self.folder.glob("[0-9]*"))

    def after_update(self, step: int) -> None:
        """Lightning's step can rise by more than one, where a module has several optimisers."""
        if self.every and step // self.every > self.step // self.every:
            self.take(step)
        self.step = step

    def take(self, step: int) -> None:
        if self.every:
            weights = safetensors.torch.save(weights_of(self.model.member))
            write_bytes(self.folder / str(step) / WEIGHTS, weights)
            if state := self.model.save():
                write_bytes(self.folder / str(step) / STATE, state)

    def store(self) -> tuple[list[int], dict[str, str]]:
        """Copy them into the run. Returns their steps, and the hash of each file."""
        paths = sorted(self.folder.glob("*/[!.]*"))
        names = {str(path.relative_to(self.run.work)): path for path in paths}
        return self._steps(), {n: self.run.store(n, path.read_bytes()) for n, path in names.items()}


def predict_snapshots(
    cell: Cell,
    data: Dataset,
    workspace: Workspace,
    steps: Sequence[int],
    on_predictions: Callable[[int, pd.DataFrame], None],
) -> None:
    """Call `predict` on each snapshot that `Snapshots.store` has put into the run."""
    run, model = workspace.run, None
    for step in steps:
        weights, state = (_read(run, step, name) for name in (WEIGHTS, STATE))
        assert weights is not None
        scratch = workspace.scratch(run.work / "scratch")
        if model is None:
            model = fresh_model(cell, data, scratch, safetensors.torch.load(weights).keys())
            random = model.member.random
        restore_or_explain(model, weights, state)
        model.member.random = random
        try:
            with without_trainer(model.member.fit.model):
                on_predictions(step, call_predict(cell, data, model.member, scratch))
        except NotPackable:
            raise CannotRestore(
                "`predict` uses the model's Trainer, and a snapshot has none. Keep what it needs "
                "in an attribute of the model."
            ) from None


def _read(run: Run, step: int, name: str) -> bytes | None:
    path = Path(run.folder, SNAPSHOTS, str(step), name)
    return path.read_bytes() if path.exists() else None
