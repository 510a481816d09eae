"""The analysis of `opm/coverage`: accuracy with fewer examples, and with more pairs withheld."""

from collections import defaultdict

import pandas as pd

from common.results import FinishedGrid
from common.study import UsageError
from opm.plan import Plan
from opm.results.findings import COVERAGE_POINT, COVERAGE_SCORES, CoverageFindings
from opm.results.scores import labelled_predictions, pair_accuracies, recipe_of

SPLITS = ("interpolation", "recombination")


def analyse(grid: FinishedGrid, plan: Plan) -> CoverageFindings:
    by_data, rows = defaultdict(list), []
    for run in grid.runs:
        by_data[run.data].append(run)
    always_withheld = set.intersection(*(set(recipe_of(run).data.withheld) for run in grid.runs))
    for data, runs in by_data.items():
        examples = {split: grid.labelled(data, split) for split in SPLITS}
        for run in runs:
            recipe = recipe_of(run)
            pairs = pair_accuracies(labelled_predictions(run, examples), recipe)
            means = pairs.groupby("split")["accuracy"].mean()[[*SPLITS]]
            comparable = pairs["accuracy"][pairs["pair"].isin(always_withheld)].mean()
            size = len(recipe.data.withheld), recipe.coverage or recipe.data.examples.train
            rows.append((*size, recipe.condition, recipe.seed, *means, comparable))
    table = pd.DataFrame(rows, columns=[*COVERAGE_POINT, "seed", *COVERAGE_SCORES])
    if table.duplicated([*COVERAGE_POINT, "seed"]).any():
        raise UsageError("Two cells have the same coverage and the same number of withheld pairs.")
    metrics = {
        f"accuracy/{score}/{condition}/withheld={withheld}/coverage={count}": float(
            seeds[score].mean()
        )
        for (withheld, count, condition), seeds in table.groupby(COVERAGE_POINT)
        for score in COVERAGE_SCORES
        if always_withheld or score in SPLITS
    }
    return CoverageFindings(metrics, {}, table)
