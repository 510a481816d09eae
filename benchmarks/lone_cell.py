"""What a cell's history and checkpoints cost, beside a stock `Trainer` that keeps neither.

The smaller the model and the shorter the epoch, the more they weigh.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.steps import CPU
from benchmarks.timing import Result, seconds, side_by_side
from common.experiment.library import experiment
from common.training.alone import train_alone
from common.training.fit import Fit
from common.training.member import Member
from common.training.process import prepare_process
from common.training.trainer import build_trainer

ROUNDS, STEPS, BATCH, VALIDATE_EVERY = 7, 1000, 32, 500


class Case(NamedTuple):
    name: str
    width: int
    batches: int  # in an epoch


CASES = (
    Case("lone_cell", 512, 100),
    Case("lone_cell_tiny", 16, 100),
    Case("lone_cell_short_epochs", 16, 5),
    Case("lone_cell_full_batch", 16, 1),
)


class Perceptron(LightningModule):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(16, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2)
        )

    def training_step(self, batch: list[Tensor], batch_idx: int) -> Tensor:
        return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters(), fused=True)


def measure() -> Iterator[Result]:
    prepare_process(1, CPU)
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            yield _compare_with_stock(case, Path(folder))


def _compare_with_stock(case: Case, folder: Path) -> Result:
    steps = (f"trainer.max_steps={STEPS}", f"trainer.validate_every={VALIDATE_EVERY}")
    settings = experiment("experiment=opm/quick", *steps).cells[0].recipe.trainer
    x = torch.randn(case.batches * BATCH, 16)
    loader = DataLoader(TensorDataset(x, (x[:, 0] > 0).long()), BATCH, shuffle=True)

    def ours() -> None:
        train_alone(Member(Fit.from_loaders(Perceptron(case.width), loader), settings, CPU, folder))

    def stock() -> None:
        build_trainer(
            settings,
            CPU,
            folder,
            max_steps=STEPS,
            gradient_clip_val=settings.clip,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(Perceptron(case.width), loader)

    return side_by_side(case.name, lambda: seconds(ours), lambda: seconds(stock), ROUNDS)
