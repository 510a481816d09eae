"""The checks that run on fresh data, before anything is trained on it."""

import itertools
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from common.study import leak
from opm.task.examples import pair_numbers
from opm.task.terms import CELLS

PROBES = {
    "operation": ["operation", "steps"],
    "positions": ["evidence_0", "evidence_1"],
    "query_ids": ["query_a", "query_b"],
}
BALANCED = ("relation", "form", *itertools.chain(*PROBES.values()))
NOT_SHOWN = ["world", "kind", "label"]


def check_contamination(splits: Mapping[str, pd.DataFrame], withheld: Collection[str]) -> None:
    """Refuse a withheld pair in an observed split, and any world or example in two splits."""
    for name in ("train", "validation", "interpolation"):
        pairs = {[*CELLS][number] for number in np.unique(pair_numbers(splits[name]))}
        if leaked := sorted(pairs.intersection(withheld)):
            raise leak(f"the split '{name}' holds the withheld pair {leaked[0]}")
    worlds = {name: set(rows["world"].unique()) for name, rows in splits.items()}
    shown = {
        name: pd.util.hash_pandas_object(rows.drop(columns=NOT_SHOWN), index=False)
        for name, rows in splits.items()
    }
    for one, other in itertools.combinations(splits, 2):
        if shared := worlds[one] & worlds[other]:
            raise leak(f"the world {min(shared)} is in both '{one}' and '{other}'")
        if shown[one].isin(shown[other]).any():
            raise leak(f"an example is in both '{one}' and '{other}'")


def check_balance(name: str, rows: pd.DataFrame) -> None:
    """Within each pair, both labels must have the same histogram of each `BALANCED` column."""
    sign, pair = 2 * rows["label"].astype(np.int64) - 1, pair_numbers(rows)
    for column in BALANCED:
        if sign.groupby([pair, rows[column]], observed=True).sum().any():
            raise leak(f"in the split '{name}', '{column}' is distributed differently by label")


def run_probes(train: pd.DataFrame, validation: pd.DataFrame, limit: float) -> dict[str, Any]:
    """Fit logistic probes on inputs that should say nothing of the label, and refuse a leak."""
    results = {}
    for name, columns in PROBES.items():
        counted = train.groupby([*columns, "label"], observed=True).size().reset_index(name="rows")
        one_hot = OneHotEncoder(handle_unknown="ignore")
        probe = LogisticRegression(max_iter=1000).fit(
            one_hot.fit_transform(counted[columns]), counted["label"], counted["rows"]
        )
        guesses = probe.predict(one_hot.transform(validation[columns]))
        correct = int((guesses == validation["label"]).sum())
        if correct / len(validation) > limit:
            raise leak(
                f"a probe on {name} scores {correct / len(validation):.4f}, "
                f"above data.probe_limit={limit}"
            )
        results[name] = {"correct": correct, "examples": len(validation)}
    return results
