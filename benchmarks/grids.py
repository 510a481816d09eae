"""Timing a whole `withheld run` beside a program that trains the same cells."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import safetensors.torch
from joblib import cpu_count

from benchmarks.steps import CPU, peak_rate, step_flops
from benchmarks.timing import COMMAND, Result, Work, command_seconds, side_by_side
from common.experiment.cell import Cell
from common.experiment.generate import ensure_data
from common.experiment.library import experiment
from common.grouping import group_by
from common.launch.packs import shape_of
from common.store.data import Dataset
from common.store.runs import WEIGHTS
from common.store.workspace import Workspace
from common.training.process import prepare_process

JOBLIB = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=-1")
# Writes a baseline's inputs for some cells into a folder, untimed, and returns its command.
Baseline = Callable[[Sequence[Cell], Path], Sequence[str]]


def plain_jobs(module: str, launcher: Sequence[str] = ()) -> Baseline:
    """Each cell as a job of `module`, under one of Hydra's launchers."""

    def prepare(cells: Sequence[Cell], folder: Path) -> Sequence[str]:
        for index, cell in enumerate(cells):
            (folder / f"{index}.json").write_text(json.dumps(cell.config))
        sweep = (f"cell=range({len(cells)})", f"folder={folder}", f"hydra.sweep.dir={folder}")
        return sys.executable, "-m", module, "-m", *sweep, *launcher

    return prepare


def grid_beside(
    name: str, baseline: Baseline, arguments: Sequence[str], parents: Sequence[str] = ()
) -> Result:
    """In each round both sides start with only the runs that the arguments `parents` train."""
    with tempfile.TemporaryDirectory() as start:
        if parents:
            command_seconds(COMMAND, "run", *parents, f"root={start}")

        @contextmanager
        def fresh() -> Iterator[tuple[Path, list[Cell]]]:
            with tempfile.TemporaryDirectory() as root:
                shutil.copytree(start, root, dirs_exist_ok=True)
                cells = experiment(*arguments, f"root={root}").cells
                yield Path(root), [cell for cell in cells if not cell.run.done]

        def ours() -> float:
            with fresh() as (root, _):
                return command_seconds(COMMAND, "run", *arguments, f"root={root}")

        def theirs() -> float:
            with fresh() as (root, cells):
                return command_seconds(*baseline(cells, root))

        result = side_by_side(name, ours, theirs)
        with fresh() as (_, cells):
            return replace(result, work=_count_work(cells))


def _count_work(cells: Sequence[Cell]) -> Work:
    """Count the FLOPs of training only, from one cell of each shape."""
    prepare_process(1, CPU)
    flops = 0.0
    for first, *others in group_by(cells, shape_of):
        parent = (
            [safetensors.torch.load_file(first.parent.run.folder / WEIGHTS)] if first.parent else []
        )
        ensure_data(first)
        data, workspace = Dataset(first.data_folder), Workspace(first.run, [], "cpu", 0)
        train = first.study.train.load()
        fit = train(first.recipe, data, *([workspace, *parent] if parent else []))
        if [*fit.model.parameters()]:
            flops += step_flops(fit) * first.recipe.trainer.max_steps * (1 + len(others))
    return Work(flops, cpu_count() * peak_rate(cells[0].recipe.trainer.precision))
