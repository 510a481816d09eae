"""`withheld run`: train what is missing, then report."""

import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

from hydra.core.plugins import Plugins
from omegaconf import OmegaConf

from common.code.sources import check_defined
from common.commands.report import report_each
from common.commands.request import Request
from common.commands.status import failure_lines
from common.errors import WithheldError
from common.experiment.changes import explain_staleness
from common.experiment.compose import Experiment, compose_experiments
from common.experiment.generate import ensure_data
from common.experiment.study import Extra, load
from common.files import check_writable
from common.launch.devices import Capacity
from common.launch.machine import check_locks
from common.launch.schedule import Missing, QueueLauncher, missing_cells, run_to_end, submit_all
from common.launch.slurm_queue import tasks_of
from common.launch.spare_cores import with_spare_cores
from common.launch.stock import StockLauncher
from common.settings import ADAMW, BF16, checked


def main(request: Request) -> None:
    experiments = compose_experiments(request.compose, request.arguments)
    if train_missing(request, experiments):
        report_each(request, experiments)


def train_missing(request: Request, experiments: Sequence[Experiment]) -> bool:
    """Train the missing cells. Return False if they were only queued, as under Slurm."""
    launcher = _build_launcher(request)
    experiments = with_spare_cores(experiments, launcher)
    threads = experiments[0].options.launch.cores
    capacity = launcher.capacity(threads)
    missing = missing_cells(experiments)
    for root in {experiment.root for experiment in experiments}:
        check_writable(root)
    for target in {target for _, cell in missing for target in cell.targets}:
        check_defined(target)
    for experiment, _ in missing:
        experiment.study.check_installed()
    for experiment in experiments:
        if experiment.options.logger.name == "tensorboard":
            Extra(name="tensorboard", module="tensorboard").check()
    _check_optimizers(missing)
    for root in {experiment.root for experiment, _ in missing}:
        check_locks(root)
    _announce(experiments, missing)
    if not (missing and launcher.waits):
        _generate_data(experiments)
        if missing:
            _submit(request, missing, launcher, capacity)
        return not missing
    first = min(cell.phase for _, cell in missing)
    with launcher.started(threads, sum(cell.phase == first for _, cell in missing)) as running:
        _warn_of_precision(missing, running.devices)
        _generate_data(experiments)
        _load_reporting(experiments)
        failures = run_to_end(missing, running, capacity)
    _print_remarks(missing)
    if failed := [(cell, failures[cell.name]) for _, cell in missing if cell.name in failures]:
        lines = failure_lines(failed, request.command)
        if any(cell.result() for experiment in experiments for cell in experiment.cells):
            lines.append(f"For the others' scores: {request.command.with_verb('status')} --scores")
        raise WithheldError("\n".join([f"{len(failed)} of {len(missing)} cells failed.", *lines]))
    return True


def _submit(
    request: Request, missing: Missing, launcher: QueueLauncher, capacity: Capacity
) -> None:
    tasks = tasks_of([cell for _, cell in missing])
    if tasks.queued:
        print(f"{len(tasks.queued)} cells are in Slurm's queue already.", file=sys.stderr)
    submit_all(missing, launcher, capacity, tasks)
    command = request.command
    if command.verb == "run":
        print(f"Follow them with: {command.with_verb('status')}", file=sys.stderr)
    then = "report" if command.verb == "run" else command.verb
    print(f"When all are done: {command.with_verb(then)}", file=sys.stderr)


def _build_launcher(request: Request) -> Any:
    settings: Any = OmegaConf.to_container(request.config.hydra.launcher, resolve=True)
    target = settings.pop("_target_")
    if target.startswith("common."):
        return checked(load(target), settings, "hydra.launcher")
    plugin = Plugins.instance().instantiate_launcher(request.hydra, request.command, request.config)
    return StockLauncher(plugin)


def _announce(experiments: Sequence[Experiment], missing: Missing) -> None:
    total = len({cell.run for experiment in experiments for cell in experiment.cells})
    names = ", ".join(dict.fromkeys(experiment.name for experiment in experiments))
    training = sum(not cell.run_with_weights() for _, cell in missing)
    summary = f"{names}: {total} cells, {total - len(missing)} done, {training} to train."
    print(" ".join([summary, *explain_staleness([cell for _, cell in missing])]), file=sys.stderr)


def _check_optimizers(missing: Missing) -> None:
    trainers = (cell.recipe.trainer for _, cell in missing)
    for settings in {repr(t): t for t in trainers if t.optimizer != ADAMW}.values():
        from common.training.optimizer import check_optimizer  # spares other grids torch's import

        check_optimizer(settings)


def _warn_of_precision(missing: Missing, devices: Sequence[str]) -> None:
    in_bf16 = (pair for pair in missing if pair[1].recipe.trainer.precision == BF16)
    for launch in {experiment.options.launch for experiment, _ in in_bf16}:
        from common.launch.precision import warning_for  # spares other grids torch's import

        if warning := warning_for(devices, launch):
            print(f"warning: {warning}", file=sys.stderr)


def _print_remarks(missing: Missing) -> None:
    """Print why cells were not packed or extended, and each remark about a module, once each."""
    manifests = [cell.run.manifest for _, cell in missing if cell.run.done]
    for reason, count in Counter(manifest["not_packed"] for manifest in manifests).items():
        if reason:
            cells = "1 cell was" if count == 1 else f"{count} cells were"
            print(f"{cells} not packed, since {reason}.", file=sys.stderr)
    shorter = Counter(
        (note["step"], note["reason"]) for m in manifests if (note := m["shorter_run"])
    )
    for (step, reason), count in shorter.items():
        cells = "1 cell" if count == 1 else f"{count} cells"
        went_on = f"went on from step {step:,} of a shorter run"
        afresh = f"could not go on from a shorter run, since {reason}"
        print(f"{cells} {afresh if reason else went_on}.", file=sys.stderr)
    for remark in dict.fromkeys(remark for manifest in manifests for remark in manifest["remarks"]):
        print(f"warning: {remark}", file=sys.stderr)


def _generate_data(experiments: Sequence[Experiment]) -> None:
    """Generate all data before any job starts, so that a failed leakage check stops the grid."""
    for experiment in experiments:
        needed = [cell for cell in experiment.cells if cell.result() in (None, cell.run)]
        for cell in {cell.data_folder: cell for cell in needed}.values():
            ensure_data(cell)


def _load_reporting(experiments: Sequence[Experiment]) -> None:
    """Import the analysis while the workers start, rather than after they have finished."""
    for experiment in experiments:
        experiment.study.analyse.load()
        experiment.study.report.load()
        _ = experiment.declared
