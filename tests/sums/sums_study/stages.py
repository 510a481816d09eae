import importlib
from pathlib import Path

import helpers
import pandas as pd
import torch
from lightning import LightningModule

from common.seeds import stream
from common.store.data import Generated, Split
from common.training.fit import Fit
from common.training.sampler import BalancedSampler
from sums_study import PACKAGE

HERE = Path(__file__).parent
AT_IMPORT = int((HERE / "at_import.txt").read_text())


def generate(data):
    in_generate = 0
    number = int(Path(data.file).read_text()) + int((HERE.parent / "fixed.txt").read_text())
    x = stream(0 if data.public else data.seed, "x").integers(10**6, size=12)
    test = pd.DataFrame({"x": x, "label": x % 2})
    train = pd.DataFrame({"number": [number + in_generate]})
    return Generated({"train": Split(train), "test": Split(test, sealed=("label",))})


class Sum(LightningModule):
    def __init__(self, total):
        super().__init__()
        self.total = torch.nn.Parameter(torch.tensor(float(total)))

    def training_step(self, batch):
        return 0 * self.total


def train(recipe, data, parent=None):
    in_train = 0
    if recipe.added < 0:
        raise ValueError("it is negative")
    total = in_train + PACKAGE + helpers.HELPER + AT_IMPORT + recipe.added + recipe.by_default
    total += importlib.import_module(f"{__package__}.named").NAMED
    total += int((HERE / "in_train.txt").read_text()) + data.read("train")["number"].item()
    total += parent["total"].item() if parent else 0
    return Fit(Sum(total), {"x": torch.zeros(1)}, BalancedSampler.uniform(0, 1, 1))


def predict(recipe, data, model):
    in_predict = 0
    rows = data.read("test")[["example"]]
    return rows.assign(split="test", total=model.total.item() + in_predict)
