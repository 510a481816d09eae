"""The whole `transfer_placebo/paper` command, from an empty store, beside plain Lightning jobs."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.timing import Result, seconds, side_by_side
from common.experiment.library import experiment

PAPER = ("experiment=transfer_placebo/paper",)


def measure(arguments: Sequence[str] = PAPER) -> Iterator[Result]:
    yield side_by_side(
        "placebo_grid", lambda: _ours(arguments), lambda: _plain(arguments), rounds=1
    )


def _timed(command: Sequence[str | Path], folder: str) -> float:
    cold = os.environ | {"TORCHINDUCTOR_CACHE_DIR": f"{folder}/compiled"}
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True, env=cold))


def _ours(arguments: Sequence[str]) -> float:
    with tempfile.TemporaryDirectory() as root:
        return _timed(
            [Path(sys.executable).with_name("withheld"), "run", *arguments, f"root={root}"], root
        )


def _plain(arguments: Sequence[str]) -> float:
    recipes = [cell.recipe for cell in experiment(*arguments).cells]
    axes = {
        key: dict.fromkeys(str(getattr(r, key)) for r in recipes) for key in ("condition", "seed")
    }
    sweep = [f"{key}={','.join(values)}" for key, values in axes.items()]
    with tempfile.TemporaryDirectory() as folder:
        for recipe in recipes:
            Path(folder, f"{recipe.condition}-{recipe.seed}.json").write_text(
                json.dumps(recipe.plain())
            )
        program = [sys.executable, "-m", "benchmarks.plain_placebo", "-m"]
        return _timed([*program, *sweep, f"folder={folder}", f"hydra.sweep.dir={folder}"], folder)
