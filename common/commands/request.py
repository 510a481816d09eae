"""A parsed command line, as each verb's `main` receives it."""

import importlib
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from hydra.types import HydraContext
from omegaconf import DictConfig

from common.errors import UsageError
from common.experiment.composer import Composer


@dataclass(frozen=True)
class Request:
    """A command line as Hydra hands it to the sweeper."""

    command: "Command"
    hydra: HydraContext
    config: DictConfig
    arguments: Sequence[str]
    compose: Composer


@dataclass(frozen=True)
class Command:
    """Hydra's task. The sweeper calls `sweep` once; a stock launcher calls it for each job."""

    verb: str
    as_json: bool
    confirmed: bool
    only_copies: bool
    with_scores: bool
    line: tuple[str, ...]  # all after the verb, for messages that say what to type next

    def with_verb(self, verb: str) -> str:
        """Return the same command line under another verb, for the user to type."""
        return shlex.join(["withheld", verb, *self.line])

    def sweep(self, context: HydraContext, config: DictConfig, arguments: Sequence[str]) -> None:
        if config.archive is not None and self.verb != "report":
            raise UsageError("Only `withheld report` reads an archive.")
        if config.hydra.runtime.choices.paper and self.verb != "paper":
            raise UsageError("Only `withheld paper` takes paper=<name>.")
        module = importlib.import_module(f"common.commands.{self.verb}")
        compose = Composer(context.config_loader, config.hydra.job.config_name)
        module.main(Request(self, context, config, arguments, compose))

    def __call__(self, config: DictConfig) -> dict[str, str]:
        from common.launch.stock import run_on_free_slot

        return run_on_free_slot(Path(config.job))
