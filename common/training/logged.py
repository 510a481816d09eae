"""Collecting what a module logs under a `Trainer`, for the history and for checkpoints."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.fabric.loggers.logger import _DummyExperiment
from lightning.pytorch.loggers import Logger

from common.training.member import Row

AXES = ("step", "epoch")  # the loop writes these into each row itself


class HistoryLogger(Logger):
    """A cell's `self.logger`. It keeps the latest value of each metric that is sent to it."""

    def __init__(self, folder: Path, experiment: Callable[[], Any]) -> None:
        self.folder, self._experiment = folder, experiment
        self.latest: Row = {}

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    @property
    def save_dir(self) -> str:
        return str(self.folder)

    @property
    def log_dir(self) -> str:
        return str(self.folder)

    @property
    def experiment(self) -> Any:
        """TensorBoard's writer or W&B's run, if one is in use, or else a stub that does nothing."""
        return self._experiment() or _DummyExperiment()

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.latest |= metrics

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """Do nothing, since the manifest holds the whole recipe."""

    def row(self, trainer: Trainer) -> Row:
        latest = self.latest | trainer.logged_metrics
        return {name: float(value) for name, value in latest.items() if name not in AXES}


def logged_state(trainer: Trainer) -> dict[str, Any]:
    """Return the epoch's running totals and the latest values, which Lightning does not save."""
    totals = []
    for result in trainer.fit_loop.epoch_loop._results.values():
        meta = {f.name: getattr(result.meta, f.name) for f in dataclasses.fields(result.meta)}
        del meta["_sync"], meta["dataloader_idx"]
        state_names = ("_forward_cache", "_update_count", "has_reset", *result._defaults)
        totals.append(
            {
                "arguments": meta | {"reduce_fx": meta["reduce_fx"].__name__},
                "state": {name: getattr(result, name) for name in state_names},
            }
        )
    connector = trainer._logger_connector
    names = ("_callback_metrics", "_logged_metrics", "_first_loop_iter")
    return {"totals": totals, "latest": {name: getattr(connector, name) for name in names}}


def restore_logged(trainer: Trainer, state: Mapping[str, Any]) -> None:
    results, model = trainer.fit_loop.epoch_loop._results, trainer.lightning_module
    results.clear()
    for total in state["totals"]:
        arguments = total["arguments"]
        metric = arguments["metric_attribute"]
        value = model.get_submodule(metric) if metric else torch.zeros((), device=model.device)
        results.log(value=value, batch_size=1, sync_dist_fn=trainer.strategy.reduce, **arguments)
        vars(results["{fx}.{name}".format(**arguments)]).update(total["state"])
    vars(trainer._logger_connector).update(state["latest"])
