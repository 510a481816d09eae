"""A parsed command line, as each verb's `main` receives it."""

import importlib
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from common.errors import UsageError
from common.experiment.command_line import refuse_misplaced
from common.experiment.composer import Composer
from common.experiment.hydra_state import isolated_hydra, plain_errors
from common.experiment.points import experiment_choices, first_cell, first_setting

_COMPOSE_CELLS = ("run", "status", "report", "verify", "export", "record", "paper")


@dataclass(frozen=True)
class Request:
    """`config` is the first setting of any sweep. `arguments` are the overrides but Hydra's."""

    command: Command
    hydra: HydraContext
    config: DictConfig
    arguments: Sequence[str]
    compose: Composer


@dataclass(frozen=True)
class Command:
    """A verb with its flags. It is also the task that a stock launcher calls for each job."""

    verb: str
    as_json: bool
    confirmed: bool
    only_copies: bool
    with_scores: bool
    line: tuple[str, ...]  # all after the verb, for messages that say what to type next

    def with_verb(self, verb: str) -> str:
        """Return the same command line under another verb, for the user to type."""
        return shlex.join(["withheld", verb, *self.line])

    def execute(self, compose: Composer, task: Sequence[str], launcher: Sequence[str]) -> None:
        config = compose.outline((*first_setting(compose, task), *launcher))
        refuse_misplaced(self.verb, config, task)
        with isolated_hydra(config):
            # A stock launcher makes this folder, and would take a `~` for its name.
            config.hydra.sweep.dir = os.path.expanduser(config.hydra.sweep.dir)
        if self.verb == "run":
            _refuse_mixed_launchers(compose, task, launcher)
        if self.verb not in _COMPOSE_CELLS:
            compose(first_cell(compose, task))  # which refuses a misspelt key
        context = HydraContext(compose.loader, Callbacks())
        module = importlib.import_module(f"common.commands.{self.verb}")
        with plain_errors():
            module.main(Request(self, context, config, task, compose))

    def __call__(self, config: DictConfig) -> dict[str, str]:
        from common.launch.stock import run_on_free_slot

        return run_on_free_slot(Path(config.job))


def _refuse_mixed_launchers(
    compose: Composer, task: Sequence[str], launcher: Sequence[str]
) -> None:
    """One launcher serves a command, so the files of its experiments must agree on it."""
    configs = [
        compose.outline((*first_setting(compose, [*task, choice]), *launcher))
        for choice in experiment_choices(task)
    ]
    settings = [OmegaConf.to_container(config.hydra.launcher) for config in configs]
    if any(other != settings[0] for other in settings):
        raise UsageError("These experiments' files set different launchers. Run them one by one.")
