"""Free greedy answers to both tests. Decoding knows how long an answer is, and nothing else."""

import pandas as pd

from common.fit import Alphabet, Decoder
from common.study import Dataset
from transfer_placebo.recipe import PlaceboRecipe


def predict(recipe: PlaceboRecipe, data: Dataset, model: Decoder) -> pd.DataFrame:
    """`forced` is the likeliest of the four target values as the answer's last character."""
    known = data.manifest["evidence"]
    alphabet = Alphabet(known["alphabet"])
    rows = pd.concat([data.read(s).assign(split=s) for s in data.sealed_splits], ignore_index=True)
    prompts = alphabet.encode(rows["prompt"].tolist()).to(model.device)
    scores = model.generate(prompts, known["answer_length"]).cpu()
    choices = alphabet.encode([known["target_values"]])[0]
    return rows[["split", "example"]].assign(
        prediction=alphabet.decode(scores.argmax(2)),
        forced=alphabet.decode(choices[scores[:, -1:, choices].argmax(2)]),
        # Of the answer. Weights that are not finite show here, and stop the run.
        log_probability=scores.amax(2).sum(1).numpy(),
    )
