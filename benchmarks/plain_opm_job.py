"""One OPM cell as a tuned plain job: train, select a checkpoint, and answer the test splits.

It runs no intervention or probe, and the oracle's cells do nothing.
"""

import copy
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from torch import Tensor

from benchmarks.plain_lightning import plain_training, run_under_hydra
from benchmarks.plain_opm import GatheredOpm
from common.store.data import Dataset, ensure_dataset
from common.training.fit import Batch
from opm.generate import generate
from opm.recipe import OpmRecipe
from opm.results.scores import ORACLE
from opm.task.terms import TEST_SPLITS
from opm.train import architecture, train

CHUNK = 512  # rows in a forward pass


@torch.no_grad()
def answers(model: GatheredOpm, rows: Batch) -> Tensor:
    chunks = zip(*(value.split(CHUNK) for value in rows.values()), strict=True)
    with torch.compiler.set_stance("force_eager"):  # chunks hold varying numbers of facts
        return torch.cat([model(dict(zip(rows, c, strict=True))).argmax(1) for c in chunks])


def plain_cell(recipe: OpmRecipe, data: Dataset, compiled: bool = True) -> GatheredOpm:
    rows, validation = (GatheredOpm.inputs(data.read(split)) for split in ("train", "validation"))
    model, kept = GatheredOpm(architecture(recipe.model), recipe.condition), []
    if compiled:
        model.compile_encoders()

    class Select(Callback):
        def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
            step, settings = trainer.global_step, recipe.trainer
            if step % settings.validate_every == 0 or step == settings.max_steps:
                right = answers(model.eval(), validation) == validation["label"]
                kept.append((right.float().mean(), copy.deepcopy(model.train().state_dict())))

    plain_training(model, train(recipe, data), rows, recipe.trainer, [Select()])
    floor = max(score for score, _ in kept) - recipe.selection_tolerance
    model.load_state_dict(next(weights for score, weights in kept if score >= floor))
    return model


def job(config: str, folder: Path) -> None:
    recipe, data = OpmRecipe.model_validate_json(config), Dataset(folder.with_name("shared"))
    if recipe.condition != ORACLE:
        ensure_dataset(data.folder, {}, lambda: generate(recipe.data))
        model = plain_cell(recipe, data)
        given = {split: answers(model, model.inputs(data.read(split))) for split in TEST_SPLITS}
        torch.save({"weights": model.state_dict(), **given}, folder.with_suffix(".pt"))


if __name__ == "__main__":
    run_under_hydra(job)
