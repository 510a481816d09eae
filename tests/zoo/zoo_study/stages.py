import pandas as pd
import torch

from common.reporting.document import Document, Table
from common.reporting.findings import Findings
from common.seeds import stream
from common.settings import Count, DataSettings, Recipe
from common.store.data import Generated, Split
from zoo_study import kinds


class Data(DataSettings):
    examples: Count


class ZooRecipe(Recipe):
    data: Data
    kind: str


def generate(data):
    tokens = stream(data.seed, "tokens").integers(kinds.TOKENS, size=(data.examples, 3))
    return Generated({"train": Split(pd.DataFrame(tokens, columns=["a", "b", "c"]))})


def train(recipe, data):
    x = torch.tensor(data.read("train")[["a", "b", "c"]].to_numpy())
    return getattr(kinds, recipe.kind).fit(recipe, {"x": x, "y": x.sum(1) % kinds.TOKENS})


def predict(recipe, data, model):
    """A draw, which shows the random state that training left."""
    return pd.DataFrame({"split": "train", "example": data.read("train")["example"]}).assign(
        drawn=torch.rand(()).item()
    )


def analyse(grid, plan):
    return Findings({}, {})


def report(findings):
    return Document("Zoo", [Table("main", "Nothing", ["None"], [], "")])
