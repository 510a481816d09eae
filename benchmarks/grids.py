"""Timing a whole `withheld run` beside the same fits as plain jobs under a launcher of Hydra's."""

import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
from joblib import cpu_count

from benchmarks.steps import CPU, peak_rate, step_flops
from benchmarks.timing import COMMAND, Result, Work, command_seconds
from common.experiment.cell import Cell
from common.experiment.library import experiment
from common.grouping import group_by
from common.launch.packs import shape_of
from common.store.data import Dataset
from common.store.runs import WEIGHTS
from common.training.process import prepare_process


def grid_beside_plain_jobs(
    name: str,
    plain: str,
    arguments: Sequence[str],
    parents: Sequence[str] = (),
    launcher: Sequence[str] = (),
) -> Result:
    """Time our command, then the same cells as jobs of the module `plain`.

    Both sides start with no data and no runs, except those that the arguments `parents` train.
    """
    with tempfile.TemporaryDirectory() as root:
        if parents:
            command_seconds(COMMAND, "run", *parents, f"root={root}")
        cells = experiment(*arguments, f"root={root}").cells
        left = [cell for cell in cells if not cell.run.done]
        for index, cell in enumerate(left):
            Path(root, f"{index}.json").write_text(json.dumps(cell.config))
        sweep = (f"cell=range({len(left)})", f"folder={root}", f"hydra.sweep.dir={root}")
        return Result(
            name,
            command_seconds(COMMAND, "run", *arguments, f"root={root}"),
            command_seconds(sys.executable, "-m", plain, "-m", *sweep, *launcher),
            _count_work(left),
        )


def _count_work(cells: Sequence[Cell]) -> Work:
    """Count the FLOPs of training only, from one cell of each shape."""
    prepare_process(1, CPU)
    flops = 0.0
    for first, *others in group_by(cells, shape_of):
        parent = (
            [safetensors.torch.load_file(first.parent.run.folder / WEIGHTS)] if first.parent else []
        )
        fit = first.study.train.load()(first.recipe, Dataset(first.data_folder), *parent)
        flops += step_flops(fit) * first.recipe.trainer.max_steps * (1 + len(others))
    return Work(flops, cpu_count() * peak_rate(cells[0].recipe.trainer.precision))
