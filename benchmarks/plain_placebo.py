"""One placebo fit as a plain Lightning job, for Hydra's own multirun.

It has the same data, initial weights, batches and schedule as ours, and no logger, checkpoint or
progress bar to slow it.
"""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hydra
import numpy as np
import torch
from hydra.core.config_store import ConfigStore
from lightning import LightningModule, Trainer
from torch import Tensor

from benchmarks.names import plain_names
from benchmarks.plain_decoder import PlainDecoder
from common.models.decoder import Decoder
from common.models.text import Alphabet
from common.settings import TrainerSettings
from common.store.data import Dataset, ensure_dataset
from common.training.fit import Batch
from common.training.pack import learning_rate
from common.training.sampler import BLOCK
from transfer_placebo.generate import generate
from transfer_placebo.recipe import PlaceboRecipe
from transfer_placebo.train import train


class PlainFit(LightningModule):
    def __init__(self, model: PlainDecoder, settings: TrainerSettings) -> None:
        super().__init__()
        self.model, self.settings = model, settings

    def training_step(self, batch: Batch) -> Tensor:
        return self.model.loss(batch)

    def configure_optimizers(self) -> Any:
        own = self.settings
        optimizer = torch.optim.AdamW(
            self.parameters(), own.lr, own.betas, weight_decay=own.weight_decay
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: learning_rate(step + 1, own) / own.lr
        )
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def plain_fit(recipe: PlaceboRecipe, data: Dataset) -> PlainDecoder:
    fit, steps = train(recipe, data), recipe.trainer.max_steps
    assert isinstance(fit.model, Decoder)
    model = PlainDecoder(fit.model.size)
    model.load_state_dict(plain_names(fit.model.state_dict()))
    order = np.concatenate([fit.sampler.block(n) for n in range(-(-steps // BLOCK))])[:steps]
    batches = (
        {key: rows[index] for key, rows in fit.rows.items()} for index in torch.tensor(order)
    )
    trainer = Trainer(
        accelerator="cpu", max_steps=steps, gradient_clip_val=recipe.trainer.clip, barebones=True
    )
    trainer.fit(PlainFit(model, recipe.trainer), batches)
    return model.eval()


@dataclass
class Config:
    folder: str  # holds `<condition>-<seed>.json`, a recipe; the answers go beside it
    condition: str
    seed: int


ConfigStore.instance().store("plain_placebo", Config)


@hydra.main(config_name="plain_placebo", version_base="1.3")
def main(config: Config) -> None:
    logging.disable(logging.WARNING)
    stem = Path(config.folder, f"{config.condition}-{config.seed}")
    recipe = PlaceboRecipe.model_validate_json(stem.with_suffix(".json").read_text())
    ensure_dataset(stem, {}, lambda: generate(recipe.dataset()))
    data = Dataset(stem)
    model, alphabet = plain_fit(recipe, data), Alphabet(data.manifest["evidence"]["alphabet"])
    answers = {}
    for split in data.manifest["splits"]:
        prompts = data.read(split)["prompt"].tolist()
        with torch.no_grad():
            logits = model(alphabet.encode(prompts))[
                range(len(prompts)), [len(p) - 1 for p in prompts]
            ]
        answers[split] = alphabet.decode(logits.argmax(1, keepdim=True))
    (stem / "answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main()
