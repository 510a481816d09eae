"""`withheld run`: train what is missing, then report."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

from hydra.core.plugins import Plugins
from omegaconf import OmegaConf

from common.cli import Request
from common.commands.report import refuse_several_as_json, report_each
from common.commands.status import failure_lines
from common.errors import WithheldError
from common.experiment.compose import Experiment, compose_experiments
from common.experiment.study import load, targets_in
from common.launch.schedule import Missing, missing_cells, run_to_end, submit_all
from common.launch.stock import StockLauncher
from common.settings import checked
from common.store.code import check_defined
from common.store.data import ensure_dataset


def main(request: Request) -> None:
    experiments = compose_experiments(request.compose, request.arguments)
    refuse_several_as_json(request, experiments)
    launcher = _launcher(request)
    capacity = launcher.capacity(experiments[0].options.launch.cores)
    missing = missing_cells(experiments)
    for target in {target for _, cell in missing for target in targets_in(cell.config)}:
        check_defined(target)
    for experiment, _ in missing:
        experiment.study.check_installed()
    _announce(experiments, missing)
    _generate(experiments)
    if missing and not launcher.waits:
        from common.launch.slurm import queued

        waiting = queued([cell for _, cell in missing])
        if waiting:
            print(f"{len(waiting)} cells are in Slurm's queue already.", file=sys.stderr)
        submit_all(missing, launcher, capacity, waiting)
        print(f"Follow them with: {request.command.retyped('status')}", file=sys.stderr)
        print(f"When all are done: {request.command.retyped('report')}", file=sys.stderr)
        return
    if missing and (failures := run_to_end(missing, launcher, capacity)):
        failed = [(cell, failures[cell.name]) for _, cell in missing if cell.name in failures]
        lines = failure_lines(failed, request.command)
        raise WithheldError("\n".join([f"{len(failed)} of {len(missing)} cells failed.", *lines]))
    report_each(request, experiments)


def _launcher(request: Request) -> Any:
    settings: Any = OmegaConf.to_container(request.config.hydra.launcher, resolve=True)
    target = settings.pop("_target_")
    if target.startswith("common."):
        return checked(load(target), settings, "hydra.launcher")
    plugin = Plugins.instance().instantiate_launcher(request.hydra, request.command, request.config)
    return StockLauncher(plugin)


def _announce(experiments: Sequence[Experiment], missing: Missing) -> None:
    total = len({cell.run for experiment in experiments for cell in experiment.cells})
    names = ", ".join(dict.fromkeys(experiment.name for experiment in experiments))
    text = f"{names}: {total} cells, {total - len(missing)} done, {len(missing)} to train."
    if stale := sum(bool(cell.run.versions()) for _, cell in missing):
        text += f" The code has changed for {stale}; accept_stale=true would reuse their old runs."
    print(text, file=sys.stderr)


def _generate(experiments: Sequence[Experiment]) -> None:
    """Before any job, so that a failed leakage check stops the whole grid."""
    for experiment in experiments:
        needed = {
            cell.data_folder: cell.recipe.dataset()
            for cell in experiment.cells
            if cell.result() in (None, cell.run)
        }
        for folder, settings in needed.items():
            ensure_dataset(folder, settings.plain(), functools.partial(_data, experiment, settings))


def _data(experiment: Experiment, settings: object) -> Any:
    return experiment.study.generate.load()(settings)
