"""The commands that should answer at once, beside a Hydra program that does nothing."""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks.timing import COMMAND, Result, command_seconds, side_by_side

ROUNDS = 7
BARE = "import hydra; hydra.main(version_base='1.3')(lambda config: None)()"


def measure() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as root:
        bare = partial(command_seconds, sys.executable, "-c", BARE, f"hydra.run.dir={root}")
        lines = {
            "start_help": ["--help"],
            "start_list": ["list"],
            "start_status": ["status", "experiment=opm/quick", f"root={root}"],
        }
        for name, line in lines.items():
            yield side_by_side(name, partial(command_seconds, COMMAND, *line), bare, ROUNDS)
