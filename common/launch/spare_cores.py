"""Giving a small grid's cells the cores that would otherwise stand idle."""

from collections.abc import Sequence
from dataclasses import replace

from common.experiment.compose import Experiment
from common.launch.node import NodeLauncher


def with_spare_cores(experiments: Sequence[Experiment], launcher: object) -> Sequence[Experiment]:
    """Raise `launch.threads`, up to `launch.most_threads`, while every cell still gets a worker.

    Rounding depends on the threads, so finished cells count too, and a running cell never gains
    any. A resumed grid then ends as an uninterrupted one does.
    """
    launch = experiments[0].options.launch
    if launch.most_threads <= launch.cores or not isinstance(launcher, NodeLauncher):
        return experiments
    capacity = launcher.capacity(threads=1)
    if capacity.cuda or isinstance(launcher.devices, tuple):
        return experiments
    cells = len({cell.name for experiment in experiments for cell in experiment.cells})
    threads = min(launch.most_threads, capacity.slots // launcher.slots_per_device // cells)
    return [_with_threads(experiment, max(threads, launch.cores)) for experiment in experiments]


def _with_threads(experiment: Experiment, threads: int) -> Experiment:
    launch = experiment.options.launch.model_copy(update={"threads": threads})
    return replace(experiment, options=experiment.options.model_copy(update={"launch": launch}))
