"""Composing an experiment from Python, as the command line would."""

import functools

import hydra
from omegaconf import DictConfig

from common.cli import CONFIGS
from common.errors import UsageError
from common.experiment.compose import Experiment, compose_experiments


def experiment(*arguments: str) -> Experiment:
    """For instance `experiment("experiment=opm/quick", "seed=1,2").cells`."""
    experiments = compose_experiments(_compose, arguments)
    if len(experiments) > 1:
        raise UsageError("Give one value to each key that is not an axis of the grid.")
    return experiments[0]


@functools.cache
def _compose(overrides: tuple[str, ...]) -> DictConfig:
    with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
        return hydra.compose("config", [*overrides], return_hydra_config=True)
