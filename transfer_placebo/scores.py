"""Each fit's scores, and whether it passes the gate, read from the store.

A fit passes the *gate* if it answers every one of its training examples.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from common.results import FinishedGrid, FinishedRun
from transfer_placebo.audit import audit_tests
from transfer_placebo.recipe import Arm, PlaceboRecipe
from transfer_placebo.shortcuts import shortcut_scores

Setting = tuple[tuple[str, Any], ...]  # the axes other than condition and seed
MISSES_SHOWN = 3


@dataclass(frozen=True)
class ScoredFit:
    condition: str
    arm: Arm
    world: int
    setting: Setting
    scores: Mapping[str, float]
    fault: str | None  # why it fails the gate
    train: pd.DataFrame
    run: FinishedRun


def score_fit(grid: FinishedGrid, run: FinishedRun) -> ScoredFit:
    """Only an answer's last character is scored, except that `trace` scores all of it."""
    recipe, train, given = run.recipe, run.data.read("train"), run.by_split()
    assert isinstance(recipe, PlaceboRecipe)
    target, source = (grid.labelled(run.data, split) for split in ("target", "unseen_source"))
    audit_tests(recipe.seed, train, [target, source])

    truth, answers = target["answer"].str[-1], given["target"]["prediction"]
    unseen = given["unseen_source"]["prediction"]
    values = [*run.data.manifest["evidence"]["target_values"]]
    scores = {
        "accuracy": (answers.str[-1] == truth).mean(),
        "forced_choice": (given["target"]["forced"] == truth).mean(),
        "target_alphabet": answers.str[-1].isin(values).mean(),
        "unseen_source": (unseen.str[-1] == source["answer"].str[-1]).mean(),
        "commonest_answer": truth.value_counts(normalize=True).max(),
    }
    if recipe.arm.traced:
        scores["trace"] = (answers == target["answer"]).mean()
    scores |= {f"shortcut/{name}": score for name, score in shortcut_scores(train, target).items()}
    setting = tuple(
        sorted(axis for axis in run.axes.items() if axis[0] not in ("condition", "seed"))
    )
    means = {name: float(value) for name, value in scores.items()}
    return ScoredFit(
        recipe.condition,
        recipe.arm,
        recipe.seed,
        setting,
        means,
        _gate_fault(run, train),
        train,
        run,
    )


def _gate_fault(run: FinishedRun, train: pd.DataFrame) -> str | None:
    """Why the fit fails the gate, or None if it passes."""
    gate = run.evidence.get("gate")
    if not gate or gate["required"] != len(train):
        return "has no record of the gate"
    if not gate["missed"]:
        return None
    shown = [train["prompt"][row].lstrip("_") for row in gate["missed"][:MISSES_SHOWN]]
    more = " ..." * (len(gate["missed"]) > MISSES_SHOWN)
    return (
        f"misses {len(gate['missed'])} of {len(train)} training examples: {' '.join(shown)}{more}"
    )
