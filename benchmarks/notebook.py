"""A new process that calls `runs()` on 2,000 finished cells, beside `withheld status` on them."""

import os
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks.timing import COMMAND, Result, command_seconds, side_by_side

ROUNDS = 5
STUDY = Path(__file__).parents[1] / "examples" / "addition"
GRID = (
    *(f"--config-dir={STUDY / 'conf'}", "experiment=addition/orders", "data.seed=1"),
    *("seed=range(1000)", "trainer.max_steps=4", "trainer.validate_every=1"),
    *("trainer.snapshot_every=null", "launch.pack_size=50"),
)
PROGRAM = "import sys, common.experiment.library as it; it.experiment(*sys.argv[1:]).{}()"


def measure() -> Iterator[Result]:
    path = os.pathsep.join([str(STUDY), *sys.path])
    with tempfile.TemporaryDirectory() as root, mock.patch.dict(os.environ, PYTHONPATH=path):
        line = (*GRID, f"root={root}")
        command_seconds(COMMAND, "run", *line)
        status = partial(command_seconds, COMMAND, "status", *line)
        for call in ("runs", "histories"):
            ours = partial(command_seconds, sys.executable, "-c", PROGRAM.format(call), *line)
            yield side_by_side(f"notebook_{call}", ours, status, ROUNDS)
