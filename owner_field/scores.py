"""Each fork's scores at each step, read from the store."""

from dataclasses import dataclass
from enum import StrEnum

import pandas as pd

from common.results import FinishedGrid, FinishedRun
from common.study import WithheldError
from owner_field.plan import Plan
from owner_field.recipe import ForkRecipe
from owner_field.shortcuts import shortcut_answers

# The name of each split in the metrics.
SEALED = {"hidden": "hidden", "hard": "hidden_hard"}
OPEN = {"acquisition": "acquisition", "retention": "retention"}


class ForkClass(StrEnum):
    NOT_ACQUIRED = "not acquired"
    MEMORISED = "memorised"
    PARTIAL = "partial"
    GENERALISED = "generalised"


def classify(acquisition: float, hidden: float, plan: Plan) -> ForkClass:
    if acquisition < plan.acquired:
        return ForkClass.NOT_ACQUIRED
    if hidden <= plan.memorised:
        return ForkClass.MEMORISED
    return ForkClass.GENERALISED if hidden >= plan.generalised else ForkClass.PARTIAL


@dataclass(frozen=True)
class ScoredFork:
    recipe: ForkRecipe
    run: FinishedRun
    curve: pd.DataFrame  # a row for each step, a column for each score
    sizes: dict[str, int]  # how many examples each score is over
    lost: int  # retention items that the Foundation answered and the fork does not
    fork_class: ForkClass
    inspected: pd.Series  # means over the inspected examples, if there are any

    @property
    def final(self) -> pd.Series:
        return self.curve.iloc[-1]


def score_fork(grid: FinishedGrid, run: FinishedRun, plan: Plan) -> ScoredFork:
    recipe, predictions = run.recipe, run.by_split()
    assert isinstance(recipe, ForkRecipe)
    if "parameters" not in run.evidence:
        raise WithheldError(f"{run.run.name} has no record of its parameters. {run.run.remedy}")
    columns = predictions["hidden"].filter(regex="^step_")
    steps = {name: int(name.removeprefix("step_")) for name in columns}
    right = {}  # by score: whether each example (row) was answered at each step (column)
    for split, name in (OPEN | SEALED).items():
        if split in run.data.manifest["splits"]:
            truth = grid.labelled(run.data, split) if split in SEALED else run.data.read(split)
            given = predictions[split][[*steps]].rename(columns=steps)
            right[name] = given.eq(truth["answer"], axis=0)
            if "difficulty" in truth:
                right |= {
                    f"{name}/{difficulty}": marks
                    for difficulty, marks in right[name].groupby(truth["difficulty"], sort=False)
                }
    curve = pd.DataFrame({name: marks.mean() for name, marks in right.items()}).sort_index()
    retained, final = right["retention"], curve.iloc[-1]
    return ScoredFork(
        recipe,
        run,
        curve,
        sizes={name: len(marks) for name, marks in right.items()},
        lost=int((retained[0] & ~retained[curve.index[-1]]).sum()),
        fork_class=classify(final["acquisition"], final["hidden"], plan),
        inspected=_inspection_means(predictions.get("inspected", predictions["hidden"][:0])),
    )


def score_shortcuts(grid: FinishedGrid, fork: ScoredFork) -> pd.DataFrame:
    """A row for each shortcut, and a column for each sealed split of the fork's data."""
    data = fork.run.data
    tests = {name: grid.labelled(data, s) for s, name in SEALED.items() if s in data.sealed_splits}
    shortcuts = shortcut_answers(fork.recipe.data.rule, data.read("acquisition"))
    return pd.DataFrame(
        {
            name: {
                key: rows["prompt"].map(f).eq(rows["answer"]).mean() for key, f in shortcuts.items()
            }
            for name, rows in tests.items()
        }
    )


def _inspection_means(rows: pd.DataFrame) -> pd.Series:
    """The mean of each measure, and how often an answer's first error is at each byte."""
    numbers = rows.select_dtypes("floating")
    wrong = numbers.filter(regex=r"^rank_").gt(1)
    first = wrong & (wrong.cumsum(axis=1) == 1)
    return (
        numbers.join(first.rename(columns=lambda name: name.replace("rank", "first_error")))
        .mean()
        .dropna()
    )
