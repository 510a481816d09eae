"""Accuracy on withheld cells as training examples fall, and as more cells are withheld."""

from collections import defaultdict
from dataclasses import dataclass

import pandas as pd

from common.errors import UsageError
from common.reporting.findings import Findings
from common.store.finished import FinishedGrid
from opm.plan import Plan
from opm.recipe import OpmRecipe
from opm.scores import cell_accuracies, marked

SPLITS = ("interpolation", "recombination")
POINT = ["cells", "examples", "condition"]


@dataclass(frozen=True)
class CoverageFindings(Findings):
    runs: pd.DataFrame  # a row for each run: its `POINT`, its seed and its accuracy on `SPLITS`


def analyse(grid: FinishedGrid, plan: Plan) -> CoverageFindings:
    by_data, rows = defaultdict(list), []
    for run in grid.runs:
        by_data[run.data].append(run)
    for data, runs in by_data.items():
        examples = {split: grid.labelled(data, split) for split in SPLITS}
        for run in runs:
            recipe = run.recipe
            assert isinstance(recipe, OpmRecipe)
            means = (
                cell_accuracies(marked(run, examples), recipe).groupby("split")["accuracy"].mean()
            )
            size = len(recipe.data.withheld), recipe.coverage or recipe.data.examples.train
            rows.append((*size, recipe.condition, recipe.seed, *means[[*SPLITS]]))
    table = pd.DataFrame(rows, columns=[*POINT, "seed", *SPLITS])
    if table.duplicated([*POINT, "seed"]).any():
        raise UsageError("Two cells have the same coverage and the same number of withheld cells.")
    metrics = {
        f"accuracy/{split}/{condition}/withheld={cells}/coverage={count}": float(own[split].mean())
        for (cells, count, condition), own in table.groupby(POINT)
        for split in SPLITS
    }
    return CoverageFindings(metrics, {}, table)
