"""Composing an experiment from Python, as the command line would."""

import functools

import hydra
from hydra.core.global_hydra import GlobalHydra

from common.errors import UsageError
from common.experiment.compose import Experiment, compose_experiments
from common.experiment.composer import CONFIGS, Composer


def experiment(*arguments: str) -> Experiment:
    """For instance `experiment("experiment=opm/quick", "seed=1,2").cells`."""
    experiments = compose_experiments(_composer(), arguments)
    if len(experiments) > 1:
        raise UsageError("Give one value to each key that is not an axis of the grid.")
    return experiments[0]


@functools.cache
def _composer() -> Composer:
    with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
        return Composer(GlobalHydra.instance().config_loader(), "config")
