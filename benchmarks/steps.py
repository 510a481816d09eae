"""Our training step: how long it takes, how many FLOPs it needs, and how fast those could go."""

import contextlib
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from torch.utils import flop_counter

from benchmarks.timing import seconds
from common.errors import Interrupted
from common.models.linear import FLOP_FORMULAS, linear
from common.settings import TrainerSettings
from common.training.alone import train_alone
from common.training.batches import PackBatches
from common.training.fit import Fit
from common.training.member import Member
from common.training.packed import train_pack

CPU = torch.device("cpu")
HAS_BF16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()
SIDE = 2048  # of the square matrices that measure the peak


def step_seconds(
    fit: Fit,
    settings: TrainerSettings,
    warm_up: int,
    steps: int,
    packed: bool = False,
    compiled: bool = False,
) -> float:
    """Measure the mean time of a step inside the real training loop, Lightning included."""
    ticks: list[float] = []

    def tick(step: int) -> None:
        ticks.append(time.perf_counter())
        if step == warm_up + steps:
            raise Interrupted

    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(Interrupted):
        member = Member(Fit(fit.model, fit.rows, fit.sampler), settings, CPU, Path(folder))
        if packed:  # as under `launch.pack_of_one`
            train_pack([member], compiled=compiled, on_step=tick)
        else:
            train_alone(member, on_step=tick)
    return (ticks[-1] - ticks[-1 - steps]) / steps


def step_flops(fit: Fit, steps: range = range(4)) -> float:
    """Count the FLOPs of a step's matrix products, forward and backward, averaged over `steps`."""
    aten, batches = torch.ops.aten, PackBatches([fit], CPU)
    formulas: dict[Any, Any] = FLOP_FORMULAS | {
        aten._scaled_dot_product_flash_attention_for_cpu: (
            lambda q, k, v, *_, **__: flop_counter.sdpa_flop_count(q, k, v)
        ),
        aten._scaled_dot_product_flash_attention_for_cpu_backward: (
            lambda dy, q, k, v, *_, **__: flop_counter.sdpa_backward_flop_count(dy, q, k, v)
        ),
    }
    with flop_counter.FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        for step in steps:
            loss: Any = fit.model.training_step(batches.of_member(0, step))
            loss.backward()
    fit.model.zero_grad()
    return counter.get_total_flops() / len(steps)


def peak_rate(precision: str) -> float:
    """Measure the FLOPs a second of a large product on this process's threads: the best of ten."""
    matrix = torch.randn(SIDE, SIDE).to(torch.float32 if precision == "32-true" else torch.bfloat16)
    return 2 * SIDE**3 / min(seconds(lambda: linear(matrix, matrix)) for _ in range(10))
