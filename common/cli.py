"""The `withheld` command: a verb, then an ordinary Hydra command line."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from importlib.metadata import version

from common.commands import completion, hydra_flags
from common.commands.request import Command
from common.console import drop_absent_backend, prepare_console
from common.errors import UsageError, exit_status
from common.experiment.command_line import Parser, split_overrides
from common.experiment.composer import Composer
from common.notebook.session import following_edits
from common.turns import exclusively

VERBS = {
    "list": "the experiments, one line each, with the cost of any recorded result",
    "run": "train what is missing, then report",
    "status": "each cell's state, the time left and each failure; --scores adds the scores so far",
    "report": "build the report from stored files; never trains",
    "verify": "recheck every hash",
    "export": "pack what a report rests on, without weights; `report archive=<file>` reads it",
    "record": "write a finished plan's result to results/, where later runs of it find it",
    "clean": "list stale runs and leftovers; --yes deletes those that have been replaced",
    "paper": "run what is missing at laptop scale, and bind all reports as HTML and LaTeX",
    "doctor": "check the GPUs, file locks and limits of this machine, or of a Slurm node",
    "dashboard": "build a W&B workspace for each study",
}
# Each flag of our own, with the one verb that takes it.
FLAGS = {"--json": None, "--yes": "clean", "--only-copies": "clean", "--scores": "status"}
USAGE = (
    "usage: withheld <verb> [experiment=<name>] [key=value ...] [--json] [Hydra's flags]\n\n"
    + "".join(f"  {verb:<10} {summary}\n" for verb, summary in VERBS.items())
    + "\n`withheld run experiment=<name> --help` shows that experiment's keys."
    + f"\nFor tab completion in bash: {completion.INSTALL}"
)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line and return its exit status. It may be called from any thread."""
    if arguments is not None:
        drop_absent_backend()
        return exit_status(lambda: _run_from_python([*map(str, arguments)]))
    prepare_console()
    if sys.argv[1:2] == ["status"]:
        gc.disable()  # a large grid is a million objects, and this process ends with them
        atexit.register(gc.freeze)
    return exit_status(lambda: _run(sys.argv[1:]))


def _run_from_python(arguments: Sequence[str]) -> None:
    with exclusively(), following_edits():
        _run(arguments)


def _run(arguments: Sequence[str]) -> None:
    parser = _parser()
    flags = parser.read(arguments)
    if flags.version:
        print(f"withheld {version('withheld')}, Hydra {version('hydra-core')}")
    elif flags.shell_completion is not None:
        completion.shell_completion(flags.shell_completion, parser, VERBS)
    elif not (flags.words or flags.hydra_help):
        print(USAGE)
    else:
        verb, *words = flags.words or ["run"]
        command = _command(verb, flags, arguments if flags.words else [verb])
        compose, (task, launcher) = Composer(flags.config_dir), split_overrides(words)
        if hydra_flags.wants_showing(flags):
            hydra_flags.show(flags, parser, compose, task, launcher)
        else:
            command.execute(compose, task, launcher)


def _parser() -> Parser:
    parser = Parser()
    hydra_flags.add_flags(parser)
    parser.add_argument("--version", action="store_true", help="Show the versions")
    parser.add_argument("--shell-completion", "-sc", nargs="?", const="", help=completion.INSTALL)
    for flag, verb in FLAGS.items():
        parser.add_argument(flag, action="store_true", dest=flag, help=f"For {verb or 'any verb'}")
    return parser


def _command(verb: str, flags: argparse.Namespace, arguments: Sequence[str]) -> Command:
    if verb not in VERBS:
        cause = "The verb comes first" if "=" in verb else f"Unknown verb '{verb}'"
        raise UsageError(f"{cause}.\n{USAGE}")
    for flag, its_verb in FLAGS.items():
        if getattr(flags, flag) and its_verb not in (verb, None):
            raise UsageError(f"Only `withheld {its_verb}` takes {flag}.")
    line = [argument for argument in arguments if argument not in FLAGS]
    line.remove(verb)
    as_json, confirmed, only_copies, with_scores = (getattr(flags, flag) for flag in FLAGS)
    return Command(verb, as_json, confirmed, only_copies, with_scores, tuple(line))
