"""The third stage: the selected model's answers, probes and costs. No test label is read."""

import functools
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from common.study import Dataset, Workspace, stream
from opm.inputs import load, logits_of, run_in_chunks
from opm.probes.costs import traced_costs
from opm.probes.interventions import intervened
from opm.recipe import OpmRecipe
from opm.task.terms import TEST_SPLITS
from opm.task.translation import with_foreign_state

UNASKED = -1  # stands for the answer where an intervention was not applied to the example


def predict(recipe: OpmRecipe, data: Dataset, model: Any, workspace: Workspace) -> pd.DataFrame:
    modular, validation = getattr(model, "modular", False), load(data, "validation")
    if [*model.parameters()]:
        workspace.evidence["costs"] = traced_costs(model, validation)
    if modular:
        from opm.probes.evidence import probe_evidence  # here, as scikit-learn is slow to import

        probes = probe_evidence(model, load(data, "train"), validation, recipe.seed)
        workspace.evidence["evidence_probes"] = probes

    tables = []
    for split in TEST_SPLITS:
        rows, observed = load(data, split), split == "interpolation"
        if not modular:
            outputs = {"logits": logits_of(model, rows)}
        else:
            run = functools.partial(intervened, model, by_module=observed)
            outputs = run_in_chunks(run, rows, model.device)
        if modular and observed:
            foreign = with_foreign_state(rows, recipe.data.withheld, stream(recipe.seed, "swap"))
            moved = foreign["domain"] != rows["domain"]  # false if no other domain trains it
            outputs["swapped"] = logits_of(model, foreign).argmax(1).where(moved, UNASKED)
        tables.append(_table(split, outputs))
    table = pd.concat(tables, ignore_index=True)
    answers = table.columns.drop(["split", "example", "margin", "sentinel_shift"], errors="ignore")
    return table.assign(**table[answers].fillna(UNASKED).astype(np.int8))


def _table(split: str, outputs: dict[str, Tensor]) -> pd.DataFrame:
    logits = outputs.pop("logits")
    margin = (logits[:, 1] - logits[:, 0]).numpy()
    columns = {"example": np.arange(len(margin)), "prediction": margin > 0, "margin": margin}
    return pd.DataFrame({"split": split, **columns, **{k: v.numpy() for k, v in outputs.items()}})
