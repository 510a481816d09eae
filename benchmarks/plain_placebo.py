"""One placebo fit as a plain job: generate, train, then answer the gate and both tests."""

import json
from pathlib import Path

import torch

from benchmarks.plain_lightning import plain_fit, run_under_hydra
from common.models.text import Alphabet
from common.store.data import Dataset, ensure_dataset
from transfer_placebo.generate import generate
from transfer_placebo.recipe import PlaceboRecipe
from transfer_placebo.train import train


def job(config: str, folder: Path) -> None:
    recipe, data = PlaceboRecipe.model_validate_json(config), Dataset(folder)
    ensure_dataset(folder, {}, lambda: generate(recipe.dataset()))
    model = plain_fit(train(recipe, data), recipe.trainer)
    alphabet, answers = Alphabet(data.manifest["evidence"]["alphabet"]), {}
    for split in data.manifest["splits"]:
        prompts = data.read(split)["prompt"].tolist()
        with torch.no_grad():
            logits = model(alphabet.encode(prompts))[
                range(len(prompts)), [len(p) - 1 for p in prompts]
            ]
        answers[split] = alphabet.decode(logits.argmax(1, keepdim=True))
    (folder / "answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    run_under_hydra(job)
