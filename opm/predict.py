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
from opm.task.terms import LINKS, TEST_SPLITS
from opm.task.translation import with_foreign_state
from opm.unaided import margins

UNASKED = -1  # stands for the answer where an intervention was not applied to the example


def predict(recipe: OpmRecipe, data: Dataset, model: Any, workspace: Workspace) -> pd.DataFrame:
    modular, validation = getattr(model, "modular", False), load(data, "validation")
    if [*model.parameters()]:
        workspace.evidence["costs"] = traced_costs(model, validation)
    if recipe.unaided:
        return pd.concat([_unaided(model, data, split) for split in TEST_SPLITS], ignore_index=True)
    if modular:
        from opm.probes.evidence import probe_evidence  # here, as scikit-learn is slow to import

        untrained = type(model)(model.size, model.layout, recipe.seed).to(model.device).eval()
        for name, network in (("evidence_probes", model), ("untrained_probes", untrained)):
            probes = probe_evidence(network, load(data, "train"), validation, recipe.seed)
            workspace.evidence[name] = probes

    tables = []
    for split in (*TEST_SPLITS, *[LINKS] * (LINKS in data.sealed_splits)):
        rows, observed = load(data, split), split == "interpolation"
        if not modular or split == LINKS:
            outputs = {"logits": logits_of(model, rows)}
        else:
            run = functools.partial(intervened, model, by_module=observed)
            outputs = run_in_chunks(run, rows, model.device)
        if modular and observed:
            foreign = with_foreign_state(rows, recipe.data.withheld, stream(recipe.seed, "swap"))
            moved = foreign["domain"] != rows["domain"]  # false if no other domain trains it
            outputs["swapped"] = logits_of(model, foreign).argmax(1).where(moved, UNASKED)
        logits = outputs.pop("logits")
        tables.append(_table(split, logits[:, 1] - logits[:, 0], outputs))
    table = pd.concat(tables, ignore_index=True)
    if modular:  # the split `links` has no interventions
        table["sentinel_shift"] = table["sentinel_shift"].fillna(0)
    answers = table.columns.drop(["split", "example", "margin", "sentinel_shift"], errors="ignore")
    return table.assign(**table[answers].fillna(UNASKED).astype(np.int8))


def _unaided(model: Any, data: Dataset, split: str) -> pd.DataFrame:
    by_aid = margins(model, data.read(split))
    return _table(split, by_aid["text_alone"], {aid: m > 0 for aid, m in by_aid.items()})


def _table(split: str, margins: Tensor, outputs: dict[str, Tensor]) -> pd.DataFrame:
    margin = margins.numpy()
    columns = {"example": np.arange(len(margin)), "prediction": margin > 0, "margin": margin}
    return pd.DataFrame({"split": split, **columns, **{k: v.numpy() for k, v in outputs.items()}})
