"""Greedy answers to both tests. Decoding is told an answer's length, and nothing else."""

import pandas as pd

from common.fit import Alphabet, Decoder
from common.study import Dataset
from transfer_placebo.recipe import PlaceboRecipe


def predict(recipe: PlaceboRecipe, data: Dataset, model: Decoder) -> pd.DataFrame:
    """`forced` is the likeliest of the four target values as the answer's last character."""
    evidence = data.manifest["evidence"]
    alphabet = Alphabet(evidence["alphabet"])
    rows = pd.concat(
        [data.read(split).assign(split=split) for split in data.sealed_splits], ignore_index=True
    )
    prompts = alphabet.encode(rows["prompt"].tolist()).to(model.device)
    scores = model.generate(prompts, evidence["answer_length"]).cpu()  # [example, position, token]
    choices = alphabet.encode([evidence["target_values"]])[0]
    return rows[["split", "example"]].assign(
        prediction=alphabet.decode(scores.argmax(2)),
        forced=alphabet.decode(choices[scores[:, -1:, choices].argmax(2)]),
        # The whole answer's. Weights that are not finite make it NaN, which fails the run.
        log_probability=scores.amax(2).sum(1).numpy(),
    )
