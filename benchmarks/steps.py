"""Our training step: how long it takes, how many FLOPs it needs, and how fast those could go."""

import contextlib
import tempfile
import time
from collections.abc import Sequence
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
from common.training.bf16 import has_native_bf16
from common.training.fit import Fit
from common.training.member import Member
from common.training.packed import train_pack

CPU = torch.device("cpu")
HAS_BF16 = has_native_bf16(CPU)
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
    return time_steps([fit], settings, CPU, warm_up, steps, packed, compiled)[1]


def time_steps(
    fits: Sequence[Fit],
    settings: TrainerSettings,
    device: torch.device,
    warm_up: int,
    steps: int,
    packed: bool,
    compiled: bool,
) -> tuple[float, float]:
    """Return the seconds until the end of the warm-up, and the mean seconds of a step after it."""
    ticks = [time.perf_counter()]

    def tick(step: int) -> None:
        if step in (warm_up, warm_up + steps):
            if device.type == "cuda":  # the host runs ahead of the card
                torch.cuda.synchronize(device)
            ticks.append(time.perf_counter())
        if step == warm_up + steps:
            raise Interrupted

    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(Interrupted):
        members = [
            Member(Fit(fit.model, fit.rows, fit.sampler), settings, device, Path(folder, str(n)))
            for n, fit in enumerate(fits)
        ]
        if packed:  # for one fit, as under `launch.pack_of_one`
            train_pack(members, compiled=compiled, on_step=tick)
        else:
            train_alone(members[0], on_step=tick)
    started, warm, ended = ticks
    return warm - started, (ended - warm) / steps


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
