"""The timings of `make gpu-check`: what packing, bf16 and compiling gain on a card.

Each is printed as a line of JSON as soon as it is known, so a time limit loses only the rest.
"""

import argparse
import json
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

import torch

from benchmarks.steps import time_steps
from common.experiment.generate import ensure_data
from common.experiment.library import experiment
from common.launch.cards import tried_device
from common.settings import BF16, FP32
from common.store.data import Dataset
from common.training.bf16 import has_native_bf16
from common.training.process import prepare_process

WARM_UP, STEPS = 5, 50  # a CUDA graph is recorded within the first three steps
TINY_WARM_UP, TINY_STEPS, TINY_PACK = 2, 2, 2


class Setting(NamedTuple):
    members: int
    packed: bool = True
    precision: str = FP32
    compiled: bool = False


class Group(NamedTuple):
    line: Sequence[str]
    tiny_line: Sequence[str]
    settings: Sequence[Setting]  # the first is the baseline: one cell under Lightning's own loop


ALONE = Setting(1, packed=False)
GROUPS = {
    # On one card, `opm/paper` trains the five seeds of a condition as one pack.
    "opm": Group(
        ("experiment=opm/paper", "condition=opm_shared"),
        ("experiment=opm/quick", "condition=opm_shared", "data.examples.train=480"),
        [
            ALONE,
            Setting(5),
            Setting(5, precision=BF16),
            Setting(5, precision=BF16, compiled=True),
            Setting(5, compiled=True),
        ],
    ),
    "packs": Group(
        ("experiment=transfer_placebo/paper", "condition=source_structure"),
        ("experiment=transfer_placebo/paper", "condition=source_structure"),
        [ALONE, Setting(1), Setting(32), Setting(256)],
    ),
}


def measure(group: Group, device: torch.device, tiny: bool, root: str) -> None:
    line = (*(group.tiny_line if tiny else group.line), "seed=0", "data.seed=1", f"root={root}")
    (cell,) = experiment(*line).cells
    ensure_data(cell)
    train, data, baseline = cell.study.train.load(), Dataset(cell.data_folder), None
    for members, packed, precision, compiled in group.settings:
        # Compiling on the CPU would take minutes, and `make bench` times that.
        if (compiled and tiny) or (precision == BF16 and not has_native_bf16(device)):
            continue
        members = min(members, TINY_PACK) if tiny else members
        trainer = cell.recipe.trainer.model_copy(update={"precision": precision})
        fits = [train(cell.recipe, data) for _ in range(members)]
        lengths = (TINY_WARM_UP, TINY_STEPS) if tiny else (WARM_UP, STEPS)
        if on_gpu := device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
        torch.compiler.reset()
        warm_up, step = time_steps(fits, trainer, device, *lengths, packed, compiled)
        baseline = baseline or step
        row = {
            **Setting(members, packed, precision, compiled)._asdict(),
            "warm_up_s": round(warm_up, 2),
            "step_s": round(step, 6),
            "speedup_for_each_cell": round(baseline * members / step, 2),
            "whole_run_s": round(warm_up + step * trainer.max_steps),  # without validations
            "peak_bytes": torch.cuda.max_memory_allocated(device) if on_gpu else None,
        }
        print(json.dumps(row), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_steps", description=__doc__)
    parser.add_argument("group", choices=GROUPS)
    parser.add_argument("--tiny", action="store_true", help="on the CPU, to try this program")
    options = parser.parse_args()
    device = tried_device("cpu" if options.tiny else "cuda:0")
    prepare_process(1, device)
    with tempfile.TemporaryDirectory() as root:
        measure(GROUPS[options.group], device, options.tiny, root)


if __name__ == "__main__":
    main()
