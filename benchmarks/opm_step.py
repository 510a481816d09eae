"""A training step of `opm/paper`, and the generation of its data, on one thread as in a worker."""

import itertools
import math
import statistics
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import nn

from benchmarks.plain_layers import plain_names
from benchmarks.plain_lightning import plain_optimizer
from benchmarks.plain_opm import GatheredOpm, PlainOpm
from benchmarks.steps import CPU, HAS_BF16, peak_rate, step_flops, step_seconds
from benchmarks.timing import Result, Work, seconds, side_by_side
from common.experiment.library import experiment
from common.settings import BF16, FP32
from common.store.data import Dataset, ensure_dataset
from common.training.fit import Fit
from common.training.process import prepare_process
from opm.generate import generate
from opm.recipe import OpmRecipe
from opm.train import architecture, train

ROUNDS, STEPS, WARM_UP = 5, 20, 3
GENERATION_BUDGET = 300  # steps
TOLERANCE = 1e-5


def measure() -> Iterator[Result]:
    prepare_process(1, CPU)
    recipe = experiment("experiment=opm/paper", "condition=opm_shared").cells[0].recipe
    assert isinstance(recipe, OpmRecipe)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "data")
        generation = seconds(lambda: ensure_dataset(folder, {}, lambda: generate(recipe.data)))
        data = Dataset(folder)
        flops = step_flops(train(recipe, data))

        def beside(name: str, plain: Callable[[], float], precision: str = FP32) -> Result:
            ours = our_step(recipe, data, precision)
            return side_by_side(name, ours, plain, ROUNDS, Work(flops, peak_rate(precision)))

        yield beside("opm_step_gathered", plain_step(recipe, data, GatheredOpm, compiled=True))
        yield beside("opm_step_tuned", plain_step(recipe, data, compiled=True))
        yield (step := beside("opm_step", plain_step(recipe, data)))
        if HAS_BF16:
            yield beside("opm_step_bf16", plain_step(recipe, data, compiled=True, bf16=True), BF16)
        yield Result("opm_generate", [generation], [GENERATION_BUDGET * step.ours_s])


def our_step(recipe: OpmRecipe, data: Dataset, precision: str = FP32) -> Callable[[], float]:
    """As in the experiments, only bf16 is compiled."""
    settings = recipe.trainer.model_copy(update={"precision": precision})
    return lambda: step_seconds(
        train(recipe, data), settings, WARM_UP, STEPS, packed=True, compiled=precision != FP32
    )


def plain_step(
    recipe: OpmRecipe,
    data: Dataset,
    kind: type[PlainOpm] = PlainOpm,
    compiled: bool = False,
    bf16: bool = False,
) -> Callable[[], float]:
    fit, rows, settings = train(recipe, data), kind.inputs(data.read("train")), recipe.trainer
    model = kind(architecture(recipe.model), recipe.condition)
    model.load_state_dict(plain_names(fit.model.state_dict()))
    batches = torch.from_numpy(fit.sampler.block(0))
    if compiled:
        torch.compiler.reset()
        model.compile_encoders()
    check_agreement(fit, model, rows, batches[0])
    optimizer, order = plain_optimizer(model, settings), itertools.cycle(batches)

    def step() -> None:
        index = next(order)
        optimizer.zero_grad()
        with torch.autocast("cpu", enabled=bf16):
            loss = model.loss({key: value[index[index >= 0]] for key, value in rows.items()})
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), settings.clip or math.inf)
        optimizer.step()

    step()
    return lambda: statistics.fmean(seconds(step) for _ in range(2))


def check_agreement(
    fit: Fit, plain: PlainOpm, rows: dict[str, torch.Tensor], index: torch.Tensor
) -> None:
    """Check that both models give the same logits and gradients on the sampler's batch `index`."""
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
