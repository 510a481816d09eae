"""One arm's fit in one world. A world's arms share their initial weights and their batch order."""

import numpy as np
import pandas as pd
import torch

from common.fit import (
    Alphabet,
    BalancedSampler,
    BudgetRecord,
    Decoder,
    DecoderSize,
    Fit,
    MasteryGate,
    answered,
    span_of,
)
from common.study import Dataset
from transfer_placebo.lessons import BLANK, SLOTS
from transfer_placebo.recipe import PlaceboRecipe


def train(recipe: PlaceboRecipe, data: Dataset) -> Fit:
    table, known = data.read("train"), data.manifest["evidence"]
    alphabet = Alphabet(known["alphabet"])
    rows = required = alphabet.rows(table["prompt"].tolist(), table["answer"].tolist())
    if recipe.arm.traced and recipe.score_punctuation:
        # After a blank prompt a fact's symbols cannot be predicted, but the rest of its slot can.
        marks = torch.isin(rows["tokens"], alphabet.encode(["(,)="]))
        marks[:, : SLOTS[0]] = False
        rows = {"tokens": rows["tokens"], "scored": rows["scored"] | marks}
    strata, quotas, spans = [], [], []
    for blanks, kinds in _groups(table, recipe.quotas()):
        strata += [stratum for stratum, _ in kinds]
        quotas += [quota for _, quota in kinds]
        group = np.concatenate([stratum for stratum, _ in kinds])
        spans.append(span_of(rows, group, sum(quota for _, quota in kinds), shared=blanks))
    sampler = BalancedSampler(recipe.seed, strata, [quotas])

    positions = len(data.read("target")["prompt"][0]) + known["answer_length"]
    size = DecoderSize(len(known["alphabet"]), positions, **dict(recipe.model))
    model = Decoder(size, tuple(spans), recipe.seed)
    gate = MasteryGate(lambda fitted: answered(fitted, required))
    return Fit(model, rows, sampler, [gate, BudgetRecord(model, sampler)])


def _groups(
    table: pd.DataFrame, quotas: dict[str, int]
) -> list[tuple[int, list[tuple[np.ndarray, int]]]]:
    """Rows of one length, with their leading blanks and each kind's rows and places in a batch.

    A kind that comes in two lengths, as facts do in the two slots of a trace, divides its places.
    """
    length, groups = table["prompt"].str.len().to_numpy(), {}  # type: ignore[var-annotated]
    for kind, quota in quotas.items():
        own = (table["kind"] == kind).to_numpy()
        lengths = np.unique(length[own])
        for index, each in enumerate(lengths):
            stratum = np.flatnonzero(own & (length == each))
            blanks = table["prompt"][stratum[0]].count(BLANK)
            groups.setdefault((each, blanks), []).append(
                (stratum, len(range(index, quota, len(lengths))))
            )
    return [(blanks, kinds) for (_, blanks), kinds in groups.items()]
