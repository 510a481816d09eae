"""A training step of `opm/paper`, and the generation of its data, on one thread as in a worker."""

import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import nn

from benchmarks.plain_layers import plain_names
from benchmarks.plain_opm import PlainOpm, plain_inputs
from benchmarks.timing import Result, seconds, side_by_side
from common.experiment.library import experiment
from common.launch.process import reset
from common.store.data import Dataset, ensure_dataset
from common.training.engine import train_pack
from common.training.fit import Fit
from common.training.member import Member
from opm.generate import generate
from opm.recipe import OpmRecipe
from opm.train import architecture, train

CPU = torch.device("cpu")
ROUNDS, STEPS, WARM_UP = 5, 20, 3
GENERATION_BUDGET = 300  # steps
TOLERANCE = 1e-5


def measure() -> Iterator[Result]:
    reset(1, CPU)
    recipe = experiment("experiment=opm/paper", "condition=opm_shared").cells[0].recipe
    assert isinstance(recipe, OpmRecipe)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        generation = seconds(
            lambda: ensure_dataset(folder / "data", {}, lambda: generate(recipe.data))
        )
        data = Dataset(folder / "data")
        plain = _plain_step(recipe, data)
        step = side_by_side("opm_step", _our_step(recipe, data, folder, "32-true"), plain, ROUNDS)
        yield step
        if torch.ops.mkldnn._is_mkldnn_bf16_supported():
            ours = _our_step(recipe, data, folder, "bf16-mixed")
            yield side_by_side("opm_step_bf16", ours, plain, ROUNDS)
        yield Result("opm_generate", generation, GENERATION_BUDGET * step.ours_s)


def _our_step(
    recipe: OpmRecipe, data: Dataset, folder: Path, precision: str
) -> Callable[[], float]:
    """The time from one step to the next inside the real training loop, Lightning included."""
    settings = recipe.trainer.model_copy(
        update={"max_steps": STEPS + WARM_UP + 1, "precision": precision}
    )

    def run() -> float:
        fit = train(recipe, data)
        member = Member(Fit(fit.model, fit.rows, fit.sampler), recipe.seed, folder / "work")
        ticks: list[float] = []
        train_pack([member], settings, CPU, on_step=lambda _: ticks.append(time.perf_counter()))
        return (ticks[-2] - ticks[-2 - STEPS]) / STEPS  # the last step also writes a checkpoint

    return run


def _plain_step(recipe: OpmRecipe, data: Dataset) -> Callable[[], float]:
    fit, rows, settings = train(recipe, data), plain_inputs(data.read("train")), recipe.trainer
    model = PlainOpm(architecture(recipe.model), recipe.condition)
    model.load_state_dict(plain_names(fit.model.state_dict()))
    batches = torch.from_numpy(fit.sampler.block(0))
    check_agreement(fit, model, rows, batches[0])
    optimizer = torch.optim.AdamW(
        model.parameters(), settings.lr, settings.betas, weight_decay=settings.weight_decay
    )
    order = itertools.cycle(batches)

    def step() -> None:
        index = next(order)
        batch = {key: value[index[index >= 0]] for key, value in rows.items()}
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(batch), batch["label"]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), settings.clip)
        optimizer.step()

    step()
    return lambda: statistics.fmean(seconds(step) for _ in range(2))


def check_agreement(
    fit: Fit, plain: PlainOpm, rows: dict[str, torch.Tensor], index: torch.Tensor
) -> None:
    """Both models give the same logits and gradients on the sampler's batch `index`."""
    drawn = index >= 0
    ours = {key: value[index.clamp(min=0)] for key, value in fit.rows.items()}
    theirs = {key: value[index[drawn]] for key, value in rows.items()}
    logits = plain(theirs)
    torch.testing.assert_close(
        fit.model(ours, fit.model.layout)[drawn], logits, rtol=0, atol=TOLERANCE
    )
    nn.functional.cross_entropy(logits, theirs["label"]).backward()
    torch.autograd.backward(fit.model.training_step(ours | {"weight": drawn.float()}))  # type: ignore[arg-type]
    torch.testing.assert_close(
        plain_names(_gradients(fit.model)), _gradients(plain), rtol=0, atol=TOLERANCE
    )


def _gradients(model: nn.Module) -> dict[str, torch.Tensor]:
    return {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
