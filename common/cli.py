"""The `withheld` command: a verb, then an ordinary Hydra command line."""

import atexit
import gc
import os
import re
import sys
from collections.abc import Sequence

import hydra

from common.commands.request import Command
from common.errors import UsageError, exit_status
from common.experiment import composer
from common.experiment.hydra_state import VERSION_BASE, isolated_hydra

VERBS = {
    "list": "the experiments, one line each",
    "run": "train what is missing, then report",
    "status": "each cell's state, the time left and each failure; --scores adds the scores so far",
    "report": "build the report from stored files; never trains",
    "verify": "recheck every hash",
    "export": "pack what a report rests on, without weights; `report archive=<file>` reads it",
    "clean": "list stale runs and leftovers; --yes deletes those that have been replaced",
    "paper": "run what is missing at laptop scale, and bind all reports as HTML and LaTeX",
    "dashboard": "build a W&B workspace for each study",
}
FLAGS = ("--json", "--yes", "--only-copies", "--scores")
USAGE = (
    "usage: withheld <verb> [experiment=<name>] [key=value ...] [--json] [Hydra's flags]\n\n"
    + "".join(f"  {verb:<10} {summary}\n" for verb, summary in VERBS.items())
    + "\n`withheld run experiment=<name> --help` shows that experiment's keys."
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line and return its exit status."""
    verb, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if verb in ("-h", "--help"):
        print(USAGE)
        return 0
    line = tuple(argument for argument in rest if argument not in FLAGS)
    as_json, confirmed, only_copies, with_scores = (flag in rest for flag in FLAGS)
    command = Command(verb, as_json, confirmed, only_copies, with_scores, line)
    if arguments is None and verb == "status":
        gc.disable()  # a large grid is a million objects, and this process ends with them
        atexit.register(gc.freeze)
    return exit_status(lambda: _run_hydra(command))


def _run_hydra(command: Command) -> None:
    if command.verb not in VERBS:
        raise UsageError(f"Unknown verb '{command.verb}'.\n{USAGE}")
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra raises its errors instead of printing them
    # Hydra refuses a flag between two overrides, which is where `make ARGS=...` puts one.
    line = sorted(command.line, key=lambda word: not re.match(r"~|[^-].*=", word))
    argv, sys.argv = sys.argv, [f"withheld {command.verb}", *line]
    try:
        with isolated_hydra():
            hydra.main(str(composer.CONFIGS), "config", version_base=VERSION_BASE)(command)()
    finally:
        sys.argv = argv
