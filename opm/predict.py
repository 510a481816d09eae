"""The selected model's answer to every test example. No label is read."""

import numpy as np
import pandas as pd
from lightning import LightningModule

from common.store.data import Dataset
from opm.inputs import load, logits_of
from opm.recipe import OpmRecipe
from opm.task import TEST_SPLITS


def predict(recipe: OpmRecipe, data: Dataset, model: LightningModule) -> pd.DataFrame:
    tables = []
    for split in TEST_SPLITS:
        logits = logits_of(model, load(data, split))
        margin = (logits[:, 1] - logits[:, 0]).numpy()
        columns = {"prediction": (margin > 0).astype(np.int8), "margin": margin}
        tables.append(pd.DataFrame({"split": split, "example": np.arange(len(margin)), **columns}))
    return pd.concat(tables, ignore_index=True)
