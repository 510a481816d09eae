"""Hands Hydra's whole sweep to the `withheld` command.

Hydra imports this file at the start of every Hydra program, so it imports nothing of ours.
"""

from typing import Any

from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


class GridSweeper(Sweeper):
    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.hydra_context, self.config = hydra_context, config
        self.command: Any = task_function

    def sweep(self, arguments: list[str]) -> None:
        self.command.sweep(self.hydra_context, self.config, arguments)
