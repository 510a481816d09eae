"""Finding the plans whose test labels a run might open: those of its study, in any folder."""

from collections.abc import Collection, Iterator

from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from common.errors import UsageError, WithheldError, describe
from common.experiment.compose import Experiment
from common.experiment.grid import quoted
from common.experiment.points import grids_of

_UNREADABLE = (UsageError, HydraException, OmegaConfBaseException)


def other_plans(experiment: Experiment, seeds: Collection[int] | None) -> Iterator[Experiment]:
    """Yield the experiment's own plan as declared, then the study's other plans.

    With `seeds`, skip the plans that cannot have one of these as their `data.seed`.
    """
    compose, study = experiment.compose, experiment.study.name
    yield experiment.declared
    for name in compose.experiments():
        if name == experiment.name or compose.study_of(f"experiment/{name}") not in (study, None):
            continue
        overrides, seed = (f"experiment={name}", f"root={quoted(str(experiment.root))}"), None
        try:
            config = compose(overrides)
            if OmegaConf.select(config, "study.name") != study:
                continue
            seed = OmegaConf.select(config, "data.seed")
            swept = any({"data", "data.seed"} & grid.keys() for grid in grids_of(config))
            if seeds is None or seed in seeds or swept:
                yield experiment.plan_named(name)
        except _UNREADABLE as error:
            if seed in experiment.data_seeds:  # otherwise it is a draft, and not yet a plan
                raise WithheldError(
                    f"{name} has this data.seed too, and cannot be read: {describe(error)}"
                ) from None
