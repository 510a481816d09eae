"""Generate, train and predict. A change to a stage makes stale what rests on it."""

import numpy as np
import pandas as pd
import torch
from lightning import LightningModule
from torch import Tensor, nn

from addition.settings import AdditionRecipe, Data
from common.fit import BalancedSampler, Batch, Fit
from common.study import Dataset, Generated, Split, stream


def generate(data: Data) -> Generated:
    """Each pair is trained in one order, and tested in the other."""
    pairs = np.transpose(np.triu_indices(data.modulus, k=1))
    train = pd.DataFrame(stream(data.seed, "order").permuted(pairs, axis=1), columns=["a", "b"])
    train["sum"] = (train["a"] + train["b"]) % data.modulus
    test = train.rename(columns={"a": "b", "b": "a"})
    return Generated({"train": Split(train), "test": Split(test, sealed=("sum",))})


class Adder(LightningModule):
    def __init__(self, recipe: AdditionRecipe) -> None:
        super().__init__()
        numbers, width = recipe.data.modulus, recipe.width
        self.first = nn.Embedding(numbers, width)
        self.second = None if recipe.symmetric else nn.Embedding(numbers, width)
        self.head = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, numbers))

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.first(batch["a"]) + (self.second or self.first)(batch["b"]))

    def training_step(self, batch: Batch) -> Tensor:
        return nn.functional.cross_entropy(self(batch), batch["sum"])


def tensors(rows: pd.DataFrame, device: torch.device | str = "cpu") -> Batch:
    return {name: torch.tensor(rows[name].to_numpy(), device=device) for name in rows}


def train(recipe: AdditionRecipe, data: Dataset) -> Fit:
    rows = data.read("train")
    sampler = BalancedSampler.uniform(recipe.seed, len(rows), recipe.trainer.batch_size)
    return Fit(Adder(recipe), tensors(rows), sampler)


def predict(recipe: AdditionRecipe, data: Dataset, model: Adder) -> pd.DataFrame:
    rows = data.read("test")
    answers = model(tensors(rows, model.device)).argmax(1).cpu().numpy()
    return rows[["example"]].assign(split="test", answer=answers)
