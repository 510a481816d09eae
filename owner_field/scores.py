"""Each fork's scores at each step, read from the store."""

from dataclasses import dataclass
from enum import StrEnum

import pandas as pd

from common.results import FinishedGrid, FinishedRun
from common.study import WithheldError
from owner_field.plan import Plan
from owner_field.recipe import ForkRecipe

SEALED = {"hidden": "hidden", "hard": "hidden_hard"}
OPEN = {"acquisition": "acquisition", "retention": "retention"}


class Result(StrEnum):
    NOT_ACQUIRED = "not acquired"
    MEMORISED = "memorised"
    PARTIAL = "partial"
    GENERALISED = "generalised"


def classify(acquisition: float, hidden: float, plan: Plan) -> Result:
    if acquisition < plan.acquired:
        return Result.NOT_ACQUIRED
    if hidden <= plan.memorised:
        return Result.MEMORISED
    return Result.GENERALISED if hidden >= plan.generalised else Result.PARTIAL


@dataclass(frozen=True)
class ScoredFork:
    recipe: ForkRecipe
    run: FinishedRun
    curve: pd.DataFrame  # a row for each step, a column for each score
    sizes: dict[str, int]
    lost: int  # retention items that the Foundation answered and the fork does not
    result: Result
    inspected: pd.Series  # means over the inspected examples, if there are any

    @property
    def final(self) -> pd.Series:
        return self.curve.iloc[-1]


def score(grid: FinishedGrid, run: FinishedRun, plan: Plan) -> ScoredFork:
    recipe, predictions = run.recipe, run.by_split()
    assert isinstance(recipe, ForkRecipe)
    if "parameters" not in run.evidence:
        raise WithheldError(f"{run.run.name} has no record of its parameters. {run.run.remedy}")
    columns = predictions["hidden"].filter(regex="^step_")
    steps = {name: int(name.removeprefix("step_")) for name in columns}
    right = {}
    for split, name in (OPEN | SEALED).items():
        if split in run.data.manifest["splits"]:
            truth = grid.labelled(run.data, split) if split in SEALED else run.data.read(split)
            given = predictions[split][[*steps]].rename(columns=steps)
            right[name] = given.eq(truth["answer"], axis=0)
            if "difficulty" in truth:
                right |= {
                    f"{name}/{k}": own
                    for k, own in right[name].groupby(truth["difficulty"], sort=False)
                }
    curve = pd.DataFrame({name: own.mean() for name, own in right.items()}).sort_index()
    retained, final = right["retention"], curve.iloc[-1]
    return ScoredFork(
        recipe,
        run,
        curve,
        sizes={name: len(own) for name, own in right.items()},
        lost=int((retained[0] & ~retained[curve.index[-1]]).sum()),
        result=classify(final["acquisition"], final["hidden"], plan),
        inspected=_inspected(predictions.get("inspected", predictions["hidden"][:0])),
    )


def _inspected(rows: pd.DataFrame) -> pd.Series:
    numbers = rows.select_dtypes("floating")
    wrong = numbers.filter(regex=r"^rank_").gt(1)
    first = wrong & (wrong.cumsum(axis=1) == 1)
    return (
        numbers.join(first.rename(columns=lambda name: name.replace("rank", "first_error")))
        .mean()
        .dropna()
    )
