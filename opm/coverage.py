"""Accuracy on withheld cells as training examples fall, and as more cells are withheld."""

from collections import defaultdict
from dataclasses import dataclass

import pandas as pd

from common.results import Findings, FinishedGrid, FinishedRun
from common.study import UsageError
from opm.plan import Plan
from opm.recipe import OpmRecipe
from opm.scores import cell_accuracies, marked

SPLITS = ("interpolation", "recombination")
SCORES = (*SPLITS, "always_withheld")  # the last on the cells that every run withholds
POINT = ["cells", "examples", "condition"]


@dataclass(frozen=True)
class CoverageFindings(Findings):
    runs: pd.DataFrame  # a row for each run: its `POINT`, its seed and its `SCORES`


def analyse(grid: FinishedGrid, plan: Plan) -> CoverageFindings:
    by_data, rows = defaultdict(list), []
    for run in grid.runs:
        by_data[run.data].append(run)
    always = set.intersection(*(set(_recipe(run).data.withheld) for run in grid.runs))
    for data, runs in by_data.items():
        examples = {split: grid.labelled(data, split) for split in SPLITS}
        for run in runs:
            recipe = _recipe(run)
            cells = cell_accuracies(marked(run, examples), recipe)
            means = cells.groupby("split")["accuracy"].mean()[[*SPLITS]]
            common = cells["accuracy"][cells["cell"].isin(always)].mean()
            size = len(recipe.data.withheld), recipe.coverage or recipe.data.examples.train
            rows.append((*size, recipe.condition, recipe.seed, *means, common))
    table = pd.DataFrame(rows, columns=[*POINT, "seed", *SCORES])
    if table.duplicated([*POINT, "seed"]).any():
        raise UsageError("Two cells have the same coverage and the same number of withheld cells.")
    metrics = {
        f"accuracy/{split}/{condition}/withheld={withheld}/coverage={count}": float(
            own[split].mean()
        )
        for (withheld, count, condition), own in table.groupby(POINT)
        for split in SCORES
        if always or split in SPLITS
    }
    return CoverageFindings(metrics, {}, table)


def _recipe(run: FinishedRun) -> OpmRecipe:
    assert isinstance(run.recipe, OpmRecipe)
    return run.recipe
