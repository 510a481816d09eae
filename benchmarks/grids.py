"""Timing a whole `withheld run` beside the same fits as plain jobs under Hydra's basic launcher."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.timing import Result, seconds, side_by_side
from common.experiment.library import experiment

COMMAND = Path(sys.executable).with_name("withheld")


def grid_beside_plain_jobs(
    name: str, plain: str, arguments: Sequence[str], parents: Sequence[str] = ()
) -> Result:
    """Both sides start with no data and no runs, but for the parents that `parents` trains."""
    with tempfile.TemporaryDirectory() as root:
        if parents:
            _timed(COMMAND, "run", *parents, f"root={root}")
        cells = experiment(*arguments, f"root={root}").cells
        left = [cell for cell in cells if not cell.run.done]
        for index, cell in enumerate(left):
            Path(root, f"{index}.json").write_text(json.dumps(cell.config))
        sweep = (f"cell=range({len(left)})", f"folder={root}", f"hydra.sweep.dir={root}")
        return side_by_side(
            name,
            lambda: _timed(COMMAND, "run", *arguments, f"root={root}"),
            lambda: _timed(sys.executable, "-m", plain, "-m", *sweep),
            rounds=1,
        )


def _timed(*command: str | Path) -> float:
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True))
