"""The selected model's answer to every test example, and what it costs. No test label is read."""

import functools
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from common.study import Dataset, Workspace, stream
from opm.costs import traced_costs
from opm.inputs import by_cell, load, logits_of
from opm.interventions import intervened
from opm.recipe import OpmRecipe
from opm.task import TEST_SPLITS
from opm.translation import with_foreign_state

UNASKED = -1  # in the columns that only interpolation has


def predict(recipe: OpmRecipe, data: Dataset, model: Any, workspace: Workspace) -> pd.DataFrame:
    modular, validation = getattr(model, "modular", False), load(data, "validation")
    if [*model.parameters()]:
        workspace.evidence["costs"] = traced_costs(model, validation)
    if modular:
        from opm.evidence_probes import probe_evidence  # spares other runs scikit-learn's import

        probes = probe_evidence(model, load(data, "train"), validation, recipe.seed)
        workspace.evidence["evidence_probes"] = probes

    tables = []
    for split in TEST_SPLITS:
        rows, observed = load(data, split), split == "interpolation"
        if not modular:
            found = {"logits": logits_of(model, rows)}
        else:
            run = functools.partial(intervened, model, by_module=observed)
            found = by_cell(run, rows, model.device)
        if modular and observed:
            foreign = with_foreign_state(rows, recipe.data.withheld, stream(recipe.seed, "swap"))
            moved = foreign["domain"] != rows["domain"]  # unless no other has the operation
            found["swapped"] = logits_of(model, foreign).argmax(1).where(moved, UNASKED)
        tables.append(_table(split, found))
    table = pd.concat(tables, ignore_index=True)
    answers = table.columns.drop(["split", "example", "margin", "sentinel_shift"], errors="ignore")
    return table.assign(**table[answers].fillna(UNASKED).astype(np.int8))


def _table(split: str, found: dict[str, Tensor]) -> pd.DataFrame:
    logits = found.pop("logits")
    margin = (logits[:, 1] - logits[:, 0]).numpy()
    columns = {"example": np.arange(len(margin)), "prediction": margin > 0, "margin": margin}
    return pd.DataFrame({"split": split, **columns, **{k: v.numpy() for k, v in found.items()}})
