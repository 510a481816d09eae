"""Training a Foundation on its curriculum, and a fork of it on one rule."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from common.fit import BalancedSampler, Fit, span_of
from common.study import Dataset, Workspace
from owner_field.answering import AnswerRecorder
from owner_field.curriculum import FAMILIES
from owner_field.fork import choose_what_trains
from owner_field.integrity import Integrity
from owner_field.model import ByteDecoder, tokenise
from owner_field.recipe import ForkRecipe, FoundationRecipe, Model

MIN_SHARED_PREFIX = 8  # bytes; a shorter prefix is not worth a forward pass of its own
COPY_SHARE = 5  # of a Foundation's batch, against 1 for each other family


def train(
    recipe: FoundationRecipe | ForkRecipe,
    data: Dataset,
    workspace: Workspace,
    parent: Mapping[str, Tensor] | None = None,
) -> Fit:
    """For a fork, `parent` holds the weights of its Foundation."""
    if isinstance(recipe, FoundationRecipe):
        return _foundation_fit(recipe, data, workspace)
    assert parent is not None
    return _fork_fit(recipe, data, workspace, parent)


def _foundation_fit(recipe: FoundationRecipe, data: Dataset, workspace: Workspace) -> Fit:
    batch_size = recipe.trainer.batch_size
    quotas = dict.fromkeys(FAMILIES, max(1, batch_size // (COPY_SHARE + len(FAMILIES) - 1)))
    quotas["copy"] = max(1, batch_size - sum(quotas.values()) + quotas["copy"])
    model, fit = balanced_fit(data.read("train"), quotas, recipe.model, recipe.seed)
    recorder = AnswerRecorder(data, [recipe.trainer.max_steps], model, workspace)
    return replace(fit, callbacks=[recorder])


def _fork_fit(
    recipe: ForkRecipe, data: Dataset, workspace: Workspace, foundation: Mapping[str, Tensor]
) -> Fit:
    examples = data.read("acquisition").assign(family="rule")
    quotas = {"rule": recipe.trainer.batch_size}
    if recipe.fork.replay:
        examples = pd.concat([examples, data.read("replay")], ignore_index=True)
        quotas |= dict.fromkeys(FAMILIES, recipe.fork.replay)
    model, fit = balanced_fit(examples, quotas, recipe.foundation.model, recipe.seed)
    model.load_state_dict(foundation)
    recorder = AnswerRecorder(data, [*recipe.score_at, recipe.trainer.max_steps], model, workspace)
    choose_what_trains(model, recipe.fork, recipe.seed)
    # With so few examples a batch often repeats one. The number lets the decoder run it only once.
    numbered = {**fit.rows, "number": torch.arange(len(examples))}
    return replace(fit, rows=numbered, callbacks=[recorder, Integrity(foundation)])


def balanced_fit(
    examples: pd.DataFrame, quotas: Mapping[str, int], settings: Model, seed: int
) -> tuple[ByteDecoder, Fit]:
    """A new model, and a fit whose every batch has `quotas[family]` rows of each family.

    The rows of a family are padded only to that family's greatest length.
    """
    rows = tokenise(examples)
    strata = [np.flatnonzero(examples["family"] == family) for family in quotas]
    spans = []
    for stratum, quota in zip(strata, quotas.values(), strict=True):
        prompts = rows["tokens"][stratum.tolist(), : span_of(rows, stratum, quota).answer - 1]
        shared = int((prompts == prompts[:1]).all(dim=0).cumprod(dim=0).sum())
        spans.append(span_of(rows, stratum, quota, shared if shared >= MIN_SHARED_PREFIX else 0))
    model = ByteDecoder(settings, tuple(spans), seed)
    return model, Fit(model, rows, BalancedSampler(seed, strata, [[*quotas.values()]]))
