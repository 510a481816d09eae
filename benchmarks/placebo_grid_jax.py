"""The same grid against a tuned JAX program, whose data and initial weights are made untimed."""

import math
import pickle
import sys
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.grids import grid_beside
from benchmarks.placebo_grid import GRID
from benchmarks.plain_lightning import batch_order
from benchmarks.timing import Result
from common.experiment.cell import Cell
from common.experiment.generate import ensure_data
from common.models.decoder import Decoder
from common.models.text import Alphabet
from common.store.data import Dataset
from common.training.optimizer import learning_rate
from transfer_placebo.recipe import PlaceboRecipe
from transfer_placebo.train import train
lazy from benchmarks import jax_placebo


def measure() -> Iterator[Result]:
    if find_spec("optax"):
        yield grid_beside("placebo_grid_jax", _prepare, GRID)
    else:
        print("placebo_grid_jax needs JAX: pip install '.[bench]'", file=sys.stderr)


def _prepare(cells: Sequence[Cell], folder: Path) -> Sequence[str]:
    for index, cell in enumerate(cells):
        ensure_data(cell)
        assert isinstance(cell.recipe, PlaceboRecipe)
        fit = as_jax_fit(cell.recipe, Dataset(cell.data_folder))
        (folder / f"{index}.fit").write_bytes(pickle.dumps(fit))
    return sys.executable, "-m", "benchmarks.jax_placebo", str(folder)


def as_jax_fit(recipe: PlaceboRecipe, data: Dataset) -> jax_placebo.Fit:
    """Our initial weights, batches and rates, and every split's prompts, grouped by length."""
    fit, settings = train(recipe, data), recipe.trainer
    model, alphabet = fit.model, Alphabet(data.manifest["evidence"]["alphabet"])
    assert isinstance(model, Decoder)
    drawn = fit.rows["tokens"][batch_order(fit, settings.max_steps)].int()
    by_span = zip(drawn.split([span.size for span in model.spans], dim=1), model.spans, strict=True)
    prompts = [data.read(split)["prompt"] for split in data.manifest["splits"]]
    return jax_placebo.Fit(
        jax_placebo.Design(
            model.size.layers,
            model.size.heads,
            settings.betas,
            settings.weight_decay,
            settings.clip or math.inf,
        ),
        {name: weight.numpy() for name, weight in model.state_dict().items()},
        np.array([learning_rate(step + 1, settings) for step in range(len(drawn))], np.float32),
        [rows[..., : span.length].numpy() for rows, span in by_span],
        [alphabet.encode([*same]).numpy() for p in prompts for _, same in p.groupby(p.str.len())],
    )
