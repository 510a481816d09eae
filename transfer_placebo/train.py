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
from transfer_placebo.lessons import BLANK, FACT_STARTS
from transfer_placebo.recipe import PlaceboRecipe


def train(recipe: PlaceboRecipe, data: Dataset) -> Fit:
    table, evidence = data.read("train"), data.manifest["evidence"]
    alphabet = Alphabet(evidence["alphabet"])
    rows = required = alphabet.rows(table["prompt"].tolist(), table["answer"].tolist())
    if recipe.arm.traced and recipe.score_punctuation:
        # After a blank prompt a fact's symbols cannot be predicted, but its punctuation can.
        marks = torch.isin(rows["tokens"], alphabet.encode(["(,)="]))
        marks[:, : FACT_STARTS[0]] = False
        rows = {"tokens": rows["tokens"], "scored": rows["scored"] | marks}
    strata, quotas, spans = [], [], []
    for blanks, kinds in _length_groups(table, recipe.quotas()):
        strata += [stratum for stratum, _ in kinds]
        quotas += [quota for _, quota in kinds]
        group = np.concatenate([stratum for stratum, _ in kinds])
        spans.append(span_of(rows, group, sum(quota for _, quota in kinds), shared=blanks))
    sampler = BalancedSampler(recipe.seed, strata, [quotas])

    positions = len(data.read("target")["prompt"][0]) + evidence["answer_length"]
    size = DecoderSize(len(evidence["alphabet"]), positions, **dict(recipe.model))
    model = Decoder(size, tuple(spans), recipe.seed)
    gate = MasteryGate(lambda fitted: answered(fitted, required))
    return Fit(model, rows, sampler, [gate, BudgetRecord(model, sampler)])


def _length_groups(
    table: pd.DataFrame, quotas: dict[str, int]
) -> list[tuple[int, list[tuple[np.ndarray, int]]]]:
    """Group the rows by the length of their prompts, so that no group needs padding.

    For each group, return its number of leading blanks, and for each kind of row in it, the row
    numbers and how many of them a batch has. In traced arms facts come in two lengths, which
    divide their kind's quota between them.
    """
    prompt_lengths = table["prompt"].str.len().to_numpy()
    groups: dict[tuple[int, int], list[tuple[np.ndarray, int]]] = {}
    for kind, quota in quotas.items():
        is_kind = (table["kind"] == kind).to_numpy()
        lengths = np.unique(prompt_lengths[is_kind])
        for index, length in enumerate(lengths):
            stratum = np.flatnonzero(is_kind & (prompt_lengths == length))
            blanks = table["prompt"][stratum[0]].count(BLANK)
            share = len(range(index, quota, len(lengths)))
            groups.setdefault((length, blanks), []).append((stratum, share))
    return [(blanks, kinds) for (_, blanks), kinds in groups.items()]
