"""A run's predictions beside the labels, its accuracy on each pair, and its calibration."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from common.results import FinishedRun
from opm.recipe import OpmRecipe
from opm.task.examples import pair_numbers
from opm.task.terms import AIDS, CELLS, LINKS, Kind

ORACLE = "oracle_symbolic"
CALIBRATION_BINS = 10
Runs = Mapping[tuple[str, int], FinishedRun]  # by condition and seed


@dataclass(frozen=True)
class Scores:
    """What the analysis keeps of all the runs' predictions."""

    accuracies: pd.DataFrame  # a row for each condition, seed, split and pair
    correct: Mapping[tuple[str, int], np.ndarray]  # by condition and seed: [withheld example]
    calibration_bins: Mapping[str, list[pd.DataFrame]]  # by condition, one table for each seed
    # By split and condition: for each seed, the share of relation corruptions that it rejects.
    relations_rejected: Mapping[tuple[str, str], list[float]]
    # A row for each condition, seed, withheld pair and kind of strict example, with how many
    # `examples` there are and how many are `correct`.
    links: pd.DataFrame
    by_aid: Mapping[tuple[str, str, str], list[float]]  # by aid, split and condition, for each seed


def score_runs(runs: Runs, examples: Mapping[str, pd.DataFrame]) -> Scores:
    """Score one run at a time, so that only one run's predictions are in memory."""
    accuracies, correct, bins, rejected = [], {}, defaultdict(list), defaultdict(list)
    links, by_aid = [], defaultdict(list)
    for (condition, seed), run in runs.items():
        rows = labelled_predictions(run, examples)
        strict = rows["split"] == ("recombination" if recipe_of(run).data.strict else LINKS)
        links.append(_counts_by_kind(rows[strict]).assign(condition=condition, seed=seed))
        rows = rows[rows["split"] != LINKS]
        for aid in rows.filter(AIDS):
            for split, right in (rows[aid] == rows["label"]).groupby(rows["split"]):
                by_aid[aid, split, condition].append(right.mean())
        by_pair = pair_accuracies(rows, recipe_of(run))
        accuracies.append(by_pair.assign(condition=condition, seed=seed))
        correct[condition, seed] = rows["correct"][rows["split"] == "recombination"].to_numpy()
        bins[condition].append(calibration_bins(rows))
        for split, rejections in rows[rows["kind"] == Kind.RELATION].groupby("split")["correct"]:
            rejected[split, condition].append(rejections.mean())
    return Scores(
        pd.concat(accuracies, ignore_index=True), correct, bins, rejected, pd.concat(links), by_aid
    )


def _counts_by_kind(rows: pd.DataFrame) -> pd.DataFrame:
    counts = rows.groupby(["pair", "kind"])["correct"].agg(correct="sum", examples="size")
    return counts.rename(index=dict(enumerate(CELLS)), level="pair").reset_index()


def kinds_by_seed(links: pd.DataFrame) -> pd.DataFrame:
    """Accuracy on withheld pairs: a row for each condition and seed, a column for each kind."""
    totals = links.groupby(["condition", "seed", "kind"])[["correct", "examples"]].sum()
    return (totals["correct"] / totals["examples"]).unstack()


def recipe_of(run: FinishedRun) -> OpmRecipe:
    assert isinstance(run.recipe, OpmRecipe)
    return run.recipe


def labelled_predictions(run: FinishedRun, examples: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The run's predictions on the given splits, with `label`, `kind`, `pair` and `correct`."""
    predictions = run.by_split()
    rows = pd.concat(
        predictions[split].assign(
            label=table["label"].to_numpy(), kind=table["kind"].to_numpy(), pair=pair_numbers(table)
        )
        for split, table in examples.items()
    ).reset_index(drop=True)
    return rows.assign(correct=rows["prediction"] == rows["label"])


def pair_accuracies(rows: pd.DataFrame, recipe: OpmRecipe) -> pd.DataFrame:
    """One run's accuracy, with a row for each split and pair."""
    means = rows.groupby(["split", "pair"])["correct"].mean()
    accuracies = means.loc[rows["split"].unique()].reset_index(name="accuracy")
    accuracies["pair"] = np.array([*CELLS])[accuracies["pair"]]
    accuracies["withheld"] = accuracies["pair"].isin(recipe.data.withheld)
    return accuracies


def withheld_by_seed(accuracies: pd.DataFrame) -> pd.DataFrame:
    """Mean accuracy over the withheld pairs: a row for each seed, a column for each condition."""
    rows = accuracies[accuracies["split"] == "recombination"]
    return rows.pivot_table("accuracy", "seed", "condition", sort=False)


def calibration_bins(rows: pd.DataFrame) -> pd.DataFrame:
    """Bin each split's examples by the predicted probability of true.

    Each bin holds the sum of those probabilities, and the counts of true and of all examples.
    """
    probability = 0.5 + np.tanh(rows["margin"].astype(float) / 2) / 2
    bins = np.minimum((probability * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    binned = rows[["split", "label"]].assign(bin=bins, probability=probability, examples=1)
    return binned.astype({"label": int}).groupby(["split", "bin"]).sum()


def calibration_error(bins: Iterable[pd.DataFrame]) -> pd.Series:
    """The expected calibration error of each split, pooled over runs."""
    pooled = pd.concat(bins).groupby(["split", "bin"]).sum()
    gaps = (pooled["probability"] - pooled["label"]).abs().groupby("split").sum()
    return gaps / pooled["examples"].groupby("split").sum()
