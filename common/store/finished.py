"""Finished runs, as analysis sees them: every hash checked, nothing filled in or skipped."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from common.errors import WithheldError
from common.settings import Recipe
from common.store.data import Dataset, from_parquet, sealed_file
from common.store.runs import PREDICTIONS, Run


class LabelsShut(Exception):
    """These runs may not open their sealed labels."""


@dataclass(frozen=True)
class FinishedRun:
    axes: Mapping[str, Any]
    recipe: Recipe
    run: Run
    data: Dataset

    @property
    def evidence(self) -> dict[str, Any]:
        """What the run's callbacks concluded, and what its stages recorded."""
        evidence: dict[str, Any] = self.run.manifest["evidence"]
        return evidence

    def history(self) -> pd.DataFrame:
        return from_parquet(self.run.content("history.parquet"))

    @property
    def snapshots(self) -> list[int]:
        """The steps at which `trainer.snapshot_every` kept weights and predictions."""
        files = self.run.manifest["files"]
        return [step for step in self.run.snapshots if self.run.file_at(step, PREDICTIONS) in files]

    def predictions(self, step: int | None = None) -> pd.DataFrame:
        """Return the predictions of the stored weights, or of the snapshot at `step`."""
        if (name := self.run.file_at(step, PREDICTIONS)) not in self.run.manifest["files"]:
            raise WithheldError(f"{self.run.log_file} says why step {step} has no predictions.")
        rows = from_parquet(self.run.content(name))
        if fault := prediction_fault(rows, self.data):
            raise WithheldError(f"The run {self.run.name} {fault}. {self.run.remedy}")
        return rows

    def by_split(self, step: int | None = None) -> dict[str, pd.DataFrame]:
        """Return the predictions by split, with rows numbered and ordered as in the data."""
        splits = self.predictions(step).groupby("split")
        return {str(name): rows.set_index("example").sort_index() for name, rows in splits}


def prediction_fault(predictions: pd.DataFrame, data: Dataset) -> str | None:
    """Say what is wrong with the predictions, or return None.

    Each example of a sealed split, and of any other split that they name, needs one finite row.
    """
    if not np.isfinite(predictions.select_dtypes("floating").to_numpy()).all():
        return "has predictions that are not finite"
    for split in {*data.sealed_splits, *predictions["split"].unique()}:
        examples = predictions["example"][predictions["split"] == split]
        if not np.array_equal(np.sort(examples), np.arange(data.manifest["splits"][split]["rows"])):
            return f"does not predict each example of the split '{split}' exactly once"
    return None


class FinishedGrid:
    """What a study's `analyse` is given. It is the only way to the sealed labels."""

    def __init__(self, runs: Sequence[FinishedRun], unseal: Callable[[], None]) -> None:
        self.runs = runs
        self.opened = False
        self._unseal = unseal

    def labelled(self, data: Dataset, split: str) -> pd.DataFrame:
        """Return a split with its sealed columns.

        The first call is entered in the ledger, or raises `LabelsShut`.
        """
        if not self.opened:
            self._unseal()
            self.opened = True
        labels = from_parquet(data.content(sealed_file(split)))
        return data.read(split).merge(labels, on="example", validate="one_to_one")
