"""Each run's answers beside the labels, and its accuracy in each cell."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from common.results import FinishedRun
from opm.examples import cell_numbers
from opm.recipe import OpmRecipe
from opm.task import CELLS

ORACLE = "oracle_symbolic"
CALIBRATION_BINS = 10
Runs = Mapping[tuple[str, int], FinishedRun]  # by condition and seed


def marked(run: FinishedRun, examples: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Its predictions on those splits, in order, with `label`, `kind`, `cell` and `right`."""
    by_split = run.by_split()
    rows = pd.concat(
        by_split[split].assign(
            label=own["label"].to_numpy(), kind=own["kind"].to_numpy(), cell=cell_numbers(own)
        )
        for split, own in examples.items()
    ).reset_index(drop=True)
    return rows.assign(right=rows["prediction"] == rows["label"])


def cell_accuracies(rows: pd.DataFrame, recipe: OpmRecipe) -> pd.DataFrame:
    """A row for each split and cell of one run."""
    means = rows.groupby(["split", "cell"])["right"].mean()
    own = means.loc[rows["split"].unique()].reset_index(name="accuracy")
    own["cell"] = np.array([*CELLS])[own["cell"]]
    own["withheld"] = own["cell"].isin(recipe.data.withheld)
    return own


def withheld_by_seed(cells: pd.DataFrame) -> pd.DataFrame:
    """Mean accuracy over the withheld cells: a row for each seed, a column for each condition."""
    rows = cells[cells["split"] == "recombination"]
    return rows.pivot_table("accuracy", "seed", "condition", sort=False)


def calibration(rows: pd.DataFrame) -> pd.DataFrame:
    """By split and by bin of the probability of true: its sum, the true examples, and all."""
    probability = 0.5 + np.tanh(rows["margin"].astype(float) / 2) / 2
    bins = np.minimum((probability * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    own = rows[["split", "label"]].assign(bin=bins, probability=probability, examples=1)
    return own.astype({"label": int}).groupby(["split", "bin"]).sum()


def calibration_error(bins: Iterable[pd.DataFrame]) -> pd.Series:
    """The expected calibration error of each split, pooled over runs."""
    pooled = pd.concat(bins).groupby(["split", "bin"]).sum()
    gaps = (pooled["probability"] - pooled["label"]).abs().groupby("split").sum()
    return gaps / pooled["examples"].groupby("split").sum()
