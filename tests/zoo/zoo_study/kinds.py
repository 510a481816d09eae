"""Each class is one kind of module. `alone` is a word of the reason why it cannot be packed."""

import collections
import copy
import dataclasses
import itertools
import random

import numpy as np
import torch
import torchmetrics
from lightning import Callback, LightningDataModule, LightningModule
from lightning.pytorch import callbacks as stock
from torch import nn
from torch.nn.functional import cross_entropy
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader, Dataset, IterableDataset, Sampler, StackDataset

from common.training.dropout import Dropout
from common.training.fit import Fit, MemberCallback
from common.training.sampler import BalancedSampler

TOKENS, WIDTH = 7, 8


def loader(rows, **options):
    return DataLoader(StackDataset(**rows), batch_size=8, **options)


class Plain(LightningModule):
    alone = None
    overrides = ()

    def __init__(self, recipe):
        super().__init__()
        self.embedding = nn.Embedding(TOKENS, WIDTH)
        self.body = self.layers()
        self.head = nn.Linear(WIDTH, TOKENS)

    @classmethod
    def fit(cls, recipe, rows):
        sampler = BalancedSampler.uniform(recipe.seed, len(rows["x"]), recipe.trainer.batch_size)
        return Fit(cls(recipe), rows, sampler, cls.callbacks())

    @staticmethod
    def callbacks():
        return []

    def layers(self):
        return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Tanh())

    def states(self, x):
        return self.body(self.embedding(x).sum(1))

    def loss(self, batch):
        return cross_entropy(self.head(self.states(batch["x"])), batch["y"])

    def training_step(self, batch, batch_idx):
        return self.loss(batch)


class Tied(Plain):
    def __init__(self, recipe):
        super().__init__(recipe)
        self.head.weight = self.embedding.weight


class SharedLayer(Plain):
    def layers(self):
        layer = nn.Linear(WIDTH, WIDTH)
        return nn.Sequential(layer, nn.Tanh(), layer)


class BatchNorm(Plain):
    def layers(self):
        return nn.Sequential(nn.Linear(WIDTH, WIDTH, bias=False), nn.BatchNorm1d(WIDTH), nn.Tanh())


class FrozenBatchNorm(BatchNorm):
    def __init__(self, recipe):
        super().__init__(recipe)
        self.body[1].eval().requires_grad_(False)

    @staticmethod
    def callbacks():
        return [Sampling()]


class Sampling(MemberCallback):
    """It draws random numbers, and counts without a `state_dict`."""

    calls = 0

    def validate(self, step, model):
        self.calls += 1
        return {"drawn": torch.rand(()).item() + np.random.rand(), "calls": self.calls}


class OurDropout(Plain):
    def layers(self):
        return nn.Sequential(Dropout(0.2), nn.Linear(WIDTH, WIDTH), nn.Tanh(), Dropout(0.4))

    @staticmethod
    def callbacks():
        return [Sampling()]


class Logging(Plain):
    def __init__(self, recipe):
        super().__init__(recipe)
        self.save_hyperparameters()

    def training_step(self, batch, batch_idx):
        loss = self.loss(batch)
        self.log("both", loss, on_step=True, on_epoch=True, prog_bar=True)
        self.log_dict({"norm": self.head.weight.norm(), "constant": 2.0})
        return {"loss": loss, "other": 1}


class NeverReached(Plain):
    def __init__(self, recipe):
        super().__init__(recipe)
        self.spare = nn.Linear(2, 2)


class SpectralNorm(Plain):
    alone = "cannot be stacked"

    def layers(self):
        return nn.utils.parametrizations.spectral_norm(nn.Linear(WIDTH, WIDTH))


class TorchDropout(Plain):
    alone = "nn.Dropout"

    def layers(self):
        return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Dropout(0.3))


class NumpyNoise(Plain):
    alone = "NumPy"

    def loss(self, batch):
        return super().loss(batch) * (1 + 1e-6 * np.random.rand())


class Lstm(Plain):
    alone = "cannot be stacked"

    def layers(self):
        return nn.LSTM(WIDTH, WIDTH, batch_first=True)

    def states(self, x):
        return self.body(self.embedding(x))[0][:, -1]


class Encoder(Plain):
    overrides = ("trainer=sgd",)  # Adam would turn the rounding in a key's bias into steps

    def layers(self):
        layer = nn.TransformerEncoderLayer(WIDTH, 2, 16, dropout=0.0, batch_first=True)
        return nn.TransformerEncoder(layer, 2)

    def states(self, x):
        return self.body(self.embedding(x)).mean(1)


class Routed(Plain):
    alone = "cannot be stacked"

    def layers(self):
        self.router = nn.Linear(WIDTH, 3)
        return nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(3))

    def states(self, x):
        x = self.embedding(x).sum(1)
        share, chosen = self.router(x).softmax(1).max(1)
        out = torch.zeros_like(x)
        for number, expert in enumerate(self.body):
            if (rows := chosen == number).any():
                out[rows] = expert(x[rows]) * share[rows, None]
        return out


class LateBranch(Plain):
    alone = "self.global_step"

    def __init__(self, recipe):
        super().__init__(recipe)
        self.branch = nn.Linear(WIDTH, WIDTH)

    def started(self):
        return self.global_step >= 50

    def states(self, x):
        x = super().states(x)
        return x + self.branch(x) if self.started() else x


class LateByBatchIdx(LateBranch):
    alone = "batch_idx"

    def training_step(self, batch, batch_idx):
        return self.loss(batch) if batch_idx >= 50 else 2 * self.loss(batch)

    def started(self):
        return True


class LateByCounter(LateBranch):
    alone = "changes `self.steps`"
    steps = 0

    def started(self):
        self.steps += 1
        return self.steps > 50


class LateByIterator(LateBranch):
    """Its state is out of sight, so only the last trial can tell. It cannot resume."""

    alone = "step"

    def __init__(self, recipe):
        super().__init__(recipe)
        self.counter = itertools.count()

    def started(self):
        return next(self.counter) >= 50


class Switch(MemberCallback):
    def validate(self, step, model):
        model.on = step >= 50
        return {}


class LateByCallback(LateBranch):
    alone = "a callback changes `self.on`"

    def __init__(self, recipe):
        super().__init__(recipe)
        self.on = False

    def started(self):
        return self.on

    @staticmethod
    def callbacks():
        return [Switch()]


class OwnConstant(Plain):
    alone = "reads `self.projection`"

    def __init__(self, recipe):
        super().__init__(recipe)
        self.projection = torch.randn(WIDTH, WIDTH)  # not a buffer

    def states(self, x):
        return super().states(x) @ self.projection


class ReadsItsRecipe(Plain):
    """The recipe differs from cell to cell, but not in what is read."""

    def __init__(self, recipe):
        super().__init__(recipe)
        self.recipe, self.activation = recipe, lambda x: x.tanh()

    def states(self, x):
        return self.activation(super().states(x) / self.recipe.trainer.batch_size)


class Padded(Plain):
    alone = "padding_idx"

    def __init__(self, recipe):
        super().__init__(recipe)
        self.embedding = nn.Embedding(TOKENS, WIDTH, padding_idx=0)


class Teacher(Plain):
    def __init__(self, recipe):
        super().__init__(recipe)
        self.teacher = copy.deepcopy(self.body).requires_grad_(False)
        self.mask = nn.Parameter(torch.tensor(-torch.inf), requires_grad=False)

    def states(self, x):
        with torch.no_grad():
            weight = self.teacher[0].weight
            weight.mul_(0.8).add_(0.2 * self.body[0].weight + 0.01)
        return super().states(x) - self.teacher(self.embedding(x).sum(1)).detach()


class ReplacedBuffer(Plain):
    alone = "changes `self.mean`"

    def __init__(self, recipe):
        super().__init__(recipe)
        self.register_buffer("mean", torch.zeros(WIDTH))

    def states(self, x):
        x = super().states(x)
        self.mean = 0.9 * self.mean + 0.1 * x.detach().mean(0)
        return x - self.mean


class GradientHook(Plain):
    alone = "torch hook"

    def __init__(self, recipe):
        super().__init__(recipe)
        self.head.bias.register_hook(torch.zeros_like)


class RateZero(Plain):
    alone = "configure_optimizers"

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0)


class Groups(Plain):
    alone = "configure_optimizers"

    def configure_optimizers(self):
        groups = [{"params": self.head.parameters(), "lr": 0.1}, {"params": self.body.parameters()}]
        optimizer = torch.optim.Adam(groups, lr=0.01)
        steps = self.trainer.estimated_stepping_batches
        schedule = lr_scheduler.OneCycleLR(optimizer, [0.1, 0.01], total_steps=steps)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    @staticmethod
    def callbacks():
        return [stock.LearningRateMonitor()]


class Lbfgs(Plain):
    alone = "LBFGS"
    overrides = (
        "trainer.optimizer._target_=torch.optim.LBFGS",
        "+trainer.optimizer.max_iter=2",
        "trainer.weight_decay=0",
    )


class TwoOptimizers(Plain):
    alone = "manually"
    overrides = ("trainer.clip=null",)

    def __init__(self, recipe):
        super().__init__(recipe)
        self.automatic_optimization = False

    def configure_optimizers(self):
        return [
            torch.optim.Adam(self.head.parameters(), 0.01),
            torch.optim.SGD([*self.body.parameters(), self.embedding.weight], 0.1, momentum=0.9),
        ]

    def training_step(self, batch, batch_idx):
        self.manual_backward(self.loss(batch))
        for every, optimizer in zip((1, 3), self.optimizers(), strict=True):
            if (batch_idx + 1) % every == 0:
                optimizer.step()
                optimizer.zero_grad()


class Hooks(Plain):
    alone = "overrides on_train_start"

    def on_train_start(self):
        self.average = copy.deepcopy(self.head).requires_grad_(False)
        self.seen = []

    def on_train_batch_end(self, outputs, batch, batch_idx):
        self.seen.append(outputs["loss"])
        self.average.weight.lerp_(self.head.weight.detach(), 0.1)
        self.head.weight.data.clamp_(-torch.stack(self.seen).mean() / 4, 0.5)


Experience = collections.namedtuple("Experience", ["x", "y"])


@dataclasses.dataclass
class Outcome:
    loss: float


class Replay(Plain):
    """Its state lies in a replay buffer, a large table, a large copy and a scheduler."""

    alone = "overrides configure_optimizers"

    def __init__(self, recipe):
        super().__init__(recipe)
        self.buffer = collections.deque(maxlen=30)
        self.outcomes = {number: [] for number in range(1024)}
        self.average = torch.zeros(1 << 16)

    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), 0.1)
        self.schedule = lr_scheduler.ExponentialLR(optimizer, 0.97)
        return optimizer

    def training_step(self, batch, batch_idx):
        self.buffer.append(Experience(batch["x"], batch["y"]))
        earlier = self.outcomes[batch_idx % 3]
        scale = 1 + self.average[0].item() + sum(each.loss for each in earlier) / 100
        loss = self.loss(self.buffer[0]._asdict())
        earlier.append(Outcome(loss.item()))
        return scale * loss

    def on_train_batch_end(self, outputs, batch, batch_idx):
        self.average.data.add_(0.01)
        self.schedule.step()


class Loaded(Plain):
    """A shuffling loader of 7 batches, dropout, and a schedule by epoch."""

    alone = "loader"

    @classmethod
    def fit(cls, recipe, rows):
        return Fit.from_loaders(cls(recipe), cls.loader(rows), loader(rows), None, cls.callbacks())

    @staticmethod
    def loader(rows):
        return loader(rows, shuffle=True)

    def layers(self):
        return nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Dropout(0.2), nn.Tanh())

    def validation_step(self, batch, batch_idx):
        self.log("val_loss", self.loss(batch))

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), 0.02)
        return [optimizer], [lr_scheduler.StepLR(optimizer, 2, 0.7)]


class StopsEarly(Loaded):
    @staticmethod
    def callbacks():
        return [
            stock.EarlyStopping("val_loss", min_delta=10, patience=3),
            stock.ModelCheckpoint(monitor="val_loss"),
        ]


class Metrics(Loaded):
    """The epoch's accuracy and mean loss steer its rate, so a resume needs their totals."""

    def __init__(self, recipe):
        super().__init__(recipe)
        self.accuracy = torchmetrics.Accuracy("multiclass", num_classes=TOKENS)

    def training_step(self, batch, batch_idx):
        logits = self.head(self.states(batch["x"]))
        self.accuracy(logits, batch["y"])
        self.log("accuracy", self.accuracy, on_step=False, on_epoch=True)
        self.log("train/loss", loss := cross_entropy(logits, batch["y"]), on_epoch=True)
        return loss

    def on_train_epoch_end(self):
        self.head.bias.data += self.trainer.callback_metrics["accuracy"] * torch.arange(TOKENS)

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), 0.02)
        schedule = lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0)
        return {"optimizer": optimizer, "lr_scheduler": schedule, "monitor": "train/loss_epoch"}


class Noisy(Dataset):
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows["x"])

    def __getitem__(self, index):
        shift = torch.randint(2, ()) + random.randrange(2)
        return {"x": (self.rows["x"][index] + shift) % TOKENS, "y": self.rows["y"][index]}


class Augmented(Loaded):
    @staticmethod
    def loader(rows):
        return DataLoader(Noisy(rows), 8, shuffle=True, generator=torch.Generator().manual_seed(1))


class BriefEpochs(Loaded):
    @staticmethod
    def loader(rows):
        return DataLoader(Noisy(rows), 14, shuffle=True)


class Workers(Loaded):
    @staticmethod
    def loader(rows):
        unpicklable = {"worker_init_fn": lambda _: None}
        return DataLoader(
            Noisy(rows), 8, shuffle=True, num_workers=1, persistent_workers=True, **unpicklable
        )


class ValidatingWorkers(Loaded):
    @classmethod
    def fit(cls, recipe, rows):
        validation = loader(rows, num_workers=1, persistent_workers=True)
        return Fit.from_loaders(cls(recipe), cls.loader(rows), validation)


class Pruned(Loaded):
    overrides = ("trainer.validate_every=8",)  # it prunes by the weights of the last pass

    @staticmethod
    def callbacks():
        return [stock.ModelPruning("l1_unstructured", amount=0.05, parameter_names=["weight"])]


class Reshuffling(Sampler):
    def __init__(self, size):
        self.order, self.rng = np.arange(size), np.random.default_rng(5)

    def __len__(self):
        return len(self.order)

    def __iter__(self):
        self.rng.shuffle(self.order)
        return iter(self.order.tolist())


class OwnSampler(Loaded):
    @staticmethod
    def loader(rows):
        return loader(rows, sampler=Reshuffling(len(rows["x"])))


class Endless(IterableDataset):
    def __iter__(self):
        while True:
            x = torch.randint(TOKENS, (3,))
            yield {"x": x, "y": x.sum() % TOKENS}


class Streamed(Loaded):
    @staticmethod
    def loader(rows):
        return DataLoader(Endless(), 8)


class Module(LightningDataModule):
    def __init__(self, rows):
        super().__init__()
        self.rows = rows

    def setup(self, stage):
        self.parts = torch.utils.data.random_split(StackDataset(**self.rows), [40, 16])

    def train_dataloader(self):
        return DataLoader(self.parts[0], 8, shuffle=True)

    def val_dataloader(self):
        return DataLoader(self.parts[1], 8)


class FromDataModule(Loaded):
    """Its epochs end where it validates, and it builds a layer only in `setup`."""

    @classmethod
    def fit(cls, recipe, rows):
        return Fit.from_loaders(cls(recipe), datamodule=Module(rows))

    def setup(self, stage):
        self.head = nn.Linear(WIDTH, TOKENS)


class Thawing(stock.BaseFinetuning):
    def freeze_before_training(self, pl_module):
        self.freeze(pl_module.body)

    def finetune_function(self, pl_module, epoch, optimizer):
        if epoch == 2:
            self.unfreeze_and_add_param_group(pl_module.body, optimizer)


class Shrinking(Callback):
    def __init__(self):
        self.factor = np.float64(0.9)

    def on_train_epoch_start(self, trainer, pl_module):
        self.factor = (1 + self.factor) / 2
        pl_module.head.weight.data *= self.factor


class Finetuned(Loaded):
    def configure_optimizers(self):
        return torch.optim.Adam([p for p in self.parameters() if p.requires_grad], 0.02)

    @staticmethod
    def callbacks():
        return [Thawing(), Shrinking(), stock.GradientAccumulationScheduler({3: 3})]


class Averaged(Loaded):
    overrides = ("trainer.accumulate_grad_batches=2",)

    @staticmethod
    def callbacks():
        return [stock.WeightAveraging()]


class Swa(Loaded):
    overrides = ("trainer.max_epochs=8",)

    @staticmethod
    def callbacks():
        return [stock.StochasticWeightAveraging(0.01, swa_epoch_start=3, annealing_epochs=2)]


KINDS = [
    name for name, kind in [*globals().items()] if getattr(kind, "fit", None) and name != "Fit"
]


# These are not among the kinds: each serves one test.


class PenalisedByDecay(Plain):
    def __init__(self, recipe):
        super().__init__(recipe)
        self.penalty = recipe.trainer.weight_decay

    def loss(self, batch):
        return super().loss(batch) + self.penalty * self.head.weight.square().sum()


class Diverging(Loaded):
    def training_step(self, batch, batch_idx):
        return self.loss(batch) * (torch.nan if self.global_step == 25 else 1)


class WatchesItsScore(OurDropout):
    @staticmethod
    def callbacks():
        return [Sampling(), Sampling(), stock.EarlyStopping("calls", patience=2)]


class NoValidationLoader(Loaded):
    @classmethod
    def fit(cls, recipe, rows):
        return Plain.fit.__func__(cls, recipe, rows)


class WaitsForValidation(Loaded):
    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters())
        schedule = lr_scheduler.ReduceLROnPlateau(optimizer)
        return {"optimizer": optimizer, "lr_scheduler": schedule, "monitor": "val_loss"}


class Tuned(Loaded):
    @staticmethod
    def callbacks():
        return [stock.LearningRateFinder()]


class SavesAnObject(Plain):
    def on_save_checkpoint(self, checkpoint):
        checkpoint["data"] = Endless()


class LoaderAsRows(Plain):
    @classmethod
    def fit(cls, recipe, rows):
        return Fit(cls(recipe), loader(rows), None)


class DrawsHistograms(Loaded):
    def on_validation_epoch_end(self):
        self.logger.experiment.add_histogram("head", self.head.weight, self.global_step)
