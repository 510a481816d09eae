"""Is a point inside the unit circle?"""

import numpy as np
import pandas as pd
import torch
from lightning import LightningModule
from torch import nn

from common.callbacks.selection import ObservedCellSelection
from common.seeds import stream
from common.store.data import Generated, Split
from common.training.dropout import Dropout
from common.training.fit import Fit
from common.training.sampler import BalancedSampler
from toy_study.faults import Faults


def generate(data):
    def split(name):
        x, y = stream(data.seed, name).normal(size=(2, data.examples))
        return pd.DataFrame({"x": x, "y": y, "label": (x**2 + y**2 < 1).astype(int)})

    open_splits = {name: Split(split(name)) for name in ("train", "validation")}
    return Generated(open_splits | {"test": Split(split("test"), ("label",))})


class Network(LightningModule):
    def __init__(self, width, dropout):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(2, width), nn.GELU(), Dropout(dropout), nn.Linear(width, 1)
        )

    def forward(self, points):
        return self.layers(points)[:, 0]

    def training_step(self, batch):
        return nn.functional.binary_cross_entropy_with_logits(self(batch["points"]), batch["label"])


def tensors(table):
    columns = (
        {"points": ["x", "y"], "label": "label"} if "label" in table else {"points": ["x", "y"]}
    )
    return {key: torch.tensor(table[names].to_numpy(np.float32)) for key, names in columns.items()}


def train(recipe, data, parent=None):
    model, validation = Network(recipe.width, recipe.dropout), tensors(data.read("validation"))
    if parent:
        model.load_state_dict(parent)
    selection = ObservedCellSelection(
        lambda model: (
            (model(validation["points"].to(model.device)).cpu() > 0) == validation["label"]
        ),
        validation["label"].long(),
        ["outside", "inside"],
        withheld=(),
        tolerance=0.01,
    )
    sampler = BalancedSampler.uniform(recipe.seed, recipe.data.examples, recipe.trainer.batch_size)
    return Fit(model, tensors(data.read("train")), sampler, [selection, Faults(recipe)])


def predict(recipe, data, model):
    margin = model(tensors(data.read("test"))["points"].to(model.device)).cpu().numpy()
    return pd.DataFrame({"split": "test", "example": np.arange(len(margin)), "margin": margin})
