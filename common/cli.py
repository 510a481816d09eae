"""The `withheld` command: a verb, then an ordinary Hydra command line."""

import atexit
import gc
import os
import re
import sys
from collections.abc import Sequence

import hydra
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from common.commands.request import Command
from common.errors import UsageError, exit_status
from common.experiment.composer import CONFIGS

VERBS = {
    "list": "the experiments, one line each",
    "run": "train what is missing, then report",
    "status": "each cell's state, the time left, and the cause of each failure",
    "report": "build the report from stored files; never trains",
    "verify": "recheck every hash",
    "export": "pack what a report rests on, without weights; `report archive=<file>` reads it",
    "clean": "list stale runs and leftovers; --yes deletes those that have been replaced",
    "paper": "run what is missing at laptop scale, and bind all reports as HTML and LaTeX",
    "dashboard": "build a W&B workspace for each study",
}
FLAGS = ("--json", "--yes", "--only-copies")
USAGE = (
    "usage: withheld <verb> [experiment=<name>] [key=value ...] [--json] [Hydra's flags]\n\n"
    + "".join(f"  {verb:<10} {text}\n" for verb, text in VERBS.items())
    + "\n`withheld run experiment=<name> --help` shows that experiment's keys."
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line and return its exit status."""
    verb, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if verb in ("-h", "--help"):
        print(USAGE)
        return 0
    line = tuple(argument for argument in rest if argument not in FLAGS)
    as_json, confirmed, only_copies = (flag in rest for flag in FLAGS)
    command = Command(verb, as_json, confirmed, only_copies, line)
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
        hydra.main(str(CONFIGS), "config", version_base="1.3")(command)()
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise UsageError(_config_fault(error)) from None
    finally:
        sys.argv = argv


def _config_fault(error: Exception) -> str:
    from common.settings import ONE_DEVICE, unknown_key

    text = str(error).partition("\nConfig search path")[0].strip()
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        if error.missing_cfg_file.startswith("experiment/"):
            name = error.missing_cfg_file.removeprefix("experiment/")
            return f"Unknown experiment '{name}'. `withheld list` shows them."
        group, _, name = error.missing_cfg_file.rpartition("/")
        if group == "trainer" and re.search("ddp|fsdp|deepspeed", name):
            return f"There is no trainer={name}: {ONE_DEVICE}."
        return f"Unknown {group} '{name}'. Choose from: {', '.join(error.options or ())}."
    if isinstance(error, OverrideParseException):
        return f"Cannot read the override '{error.override}': {text.splitlines()[0]}"
    if key := re.match(r"Could not override '([^']+)'", text):
        return unknown_key(key[1])
    return f"{text}\n{error.__cause__}" if error.__cause__ else text
