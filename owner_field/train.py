"""Training a Foundation on its curriculum, and a fork of it on one rule."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from common.fit import BalancedSampler, Fit, span_of
from common.study import Dataset
from owner_field.answering import ScoreAt
from owner_field.curriculum import FAMILIES
from owner_field.fork import choose_what_trains
from owner_field.integrity import Integrity
from owner_field.model import ByteDecoder, rows_of
from owner_field.recipe import ForkRecipe, FoundationRecipe, Model

SHARE_FROM = 8  # bytes; a shorter common start is not worth a pass of its own
COPY_SHARE = 5  # of a Foundation's batch, against 1 for each other family


def train(
    recipe: FoundationRecipe | ForkRecipe, data: Dataset, parent: Mapping[str, Tensor] | None = None
) -> Fit:
    size, last = recipe.trainer.batch_size, recipe.trainer.max_steps
    if isinstance(recipe, FoundationRecipe):
        quotas = dict.fromkeys(FAMILIES, max(1, size // (COPY_SHARE + len(FAMILIES) - 1)))
        quotas["copy"] = max(1, size - sum(quotas.values()) + quotas["copy"])
        model, fit = balanced_fit(data.read("train"), quotas, recipe.model, recipe.seed)
        return Fit(model, fit.rows, fit.sampler, [ScoreAt(data, [last], model)])

    assert parent is not None
    table, quotas = data.read("acquisition").assign(family="rule"), {"rule": size}
    if recipe.fork.replay:
        table = pd.concat([table, data.read("replay")], ignore_index=True)
        quotas |= dict.fromkeys(FAMILIES, recipe.fork.replay)
    model, fit = balanced_fit(table, quotas, recipe.foundation.model, recipe.seed)
    model.load_state_dict(parent)
    scoring = ScoreAt(data, [*recipe.score_at, last], model)
    choose_what_trains(model, recipe.fork, recipe.seed)
    numbered = {**fit.rows, "number": torch.arange(len(table))}  # few examples, so draws repeat
    return Fit(model, numbered, fit.sampler, [scoring, Integrity(parent)])


def balanced_fit(
    table: pd.DataFrame, quotas: Mapping[str, int], size: Model, seed: int
) -> tuple[ByteDecoder, Fit]:
    """Each family has its own places in a batch, and runs at its own length."""
    rows = rows_of(table)
    strata = [np.flatnonzero(table["family"] == family) for family in quotas]
    spans = []
    for stratum, quota in zip(strata, quotas.values(), strict=True):
        prompts = rows["tokens"][stratum, : span_of(rows, stratum, quota).answer - 1]
        common = int((prompts == prompts[:1]).all(dim=0).cumprod(dim=0).sum())
        spans.append(span_of(rows, stratum, quota, common if common >= SHARE_FROM else 0))
    model = ByteDecoder(size, tuple(spans), seed)
    return model, Fit(model, rows, BalancedSampler(seed, strata, [[*quotas.values()]]))
