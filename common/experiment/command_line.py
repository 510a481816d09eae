"""Splitting the words of a command line into flags and overrides, for the shell and for Python."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from omegaconf import DictConfig

from common.errors import UsageError
from common.experiment.grid import axis, effective_overrides
from common.experiment.hydra_keys import refuse_hydra_override
from common.experiment.hydra_state import isolated_hydra

_ONE_PRIMARY_CONFIG = "Add a folder of experiments and conditions with --config-dir=<folder>."
_UNSUPPORTED_FLAGS = {
    **dict.fromkeys(("--config-name", "-cn", "--config-path", "-cp"), _ONE_PRIMARY_CONFIG),
    "--experimental-rerun": "The same command resumes.",
}


class Parser(argparse.ArgumentParser):
    """Knows the flags that decide what is composed. The `withheld` command adds its own."""

    def __init__(self) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        self.add_argument("words", nargs="*", help="key=value, in Hydra's syntax")
        self.add_argument(
            "--config-dir",
            "-cd",
            action="append",
            type=_config_dir,
            help="Add a folder of experiments and conditions; may be repeated",
        )
        self.add_argument("--multirun", "-m", "--run", "-r", action="store_true", help="Implied")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"Bad {message}.")

    def read(self, arguments: Sequence[str]) -> argparse.Namespace:
        """Parse flags wherever they stand. All other arguments are returned as `words`."""
        for flag in (str(argument).partition("=")[0] for argument in arguments):
            if flag in _UNSUPPORTED_FLAGS:
                raise UsageError(f"{flag} is not supported. {_UNSUPPORTED_FLAGS[flag]}")
        flags, unknown = self.parse_known_intermixed_args([*map(str, arguments)])
        if unknown:
            flag, _, value = unknown[0].partition("=")
            override = f"{flag.lstrip('-')}={value or '<value>'}"
            raise UsageError(
                f"{flag} is no flag of this call. Set a key without dashes: {override}"
            )
        flags.config_dir = tuple(flags.config_dir or ())
        return flags


def _config_dir(text: str) -> Path:
    folder = Path(os.path.abspath(os.path.expanduser(text)))
    if not (text and folder.is_dir()):
        raise UsageError(f"--config-dir names '{text and folder}', which is not a folder.")
    return folder


def split_overrides(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the overrides of the experiment, and those of Hydra's launcher."""
    task, launcher = [], []
    for word in words:
        parsed = axis(word)
        if parsed.key.replace("/", ".").partition(".")[0] == "hydra":
            refuse_hydra_override(parsed)
            launcher.append(word)
        else:
            task.append(word)
    return task, launcher


def refuse_misplaced(verb: str | None, config: DictConfig, task: Sequence[str]) -> None:
    """Refuse the keys that belong to another verb, and a sweep of which one value would be used."""
    with isolated_hydra(config):
        has_archive = config.archive is not None
    if has_archive and verb not in ("report", "record"):
        raise UsageError("Only `withheld report` or `record` reads an archive.")
    if config.hydra.runtime.choices.paper and verb != "paper":
        raise UsageError("Only `withheld paper` takes paper=<name>.")
    for given in effective_overrides(task):
        if len(given.values) > 1 and given.key in ("archive", "root" if has_archive else "paper"):
            raise UsageError(f"'{given.key}' cannot be swept here. Give it one value.")
