"""A cell's live curves as files, written by Lightning's CSV or TensorBoard logger."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from common.experiment.cell import Cell
from common.files import write_bytes
from common.store.runs import Run


class LocalRun:
    """One cell's log folder. A resumed run writes it anew, so that no step appears twice."""

    def __init__(self, kind: str, folder: Path, cell: Cell, token: str) -> None:
        self.kind, self.cell = kind, cell
        self.folder = folder / kind / cell.name
        self.receipt = self.folder / f".complete-{token}"
        self.logger: Any = None

    @property
    def wanted(self) -> bool:
        return not self.receipt.exists()

    def experiment(self) -> Any:
        """Return TensorBoard's writer, or None for the CSV logger."""
        return self._ensure_logger().experiment if self.kind == "tensorboard" else None

    def _ensure_logger(self) -> Any:
        if self.logger is None:
            from lightning.fabric.plugins.environments.lightning import LightningEnvironment
            from lightning.pytorch import loggers

            LightningEnvironment().set_global_rank(0)  # whatever Slurm's variables say
            shutil.rmtree(self.folder, ignore_errors=True)
            location = (self.folder.parent, "", self.folder.name)
            if self.kind == "csv":
                self.logger = loggers.CSVLogger(*location)
            else:
                self.logger = loggers.TensorBoardLogger(*location, default_hp_metric=False)
            self.logger.log_hyperparams(self.cell.config)
        return self.logger

    def log(self, row: Mapping[str, float]) -> None:
        logger = self._ensure_logger()
        logger.log_metrics({k: v for k, v in row.items() if k != "step"}, int(row["step"]))
        logger.save()
        if self.kind == "tensorboard":
            logger.experiment.flush()

    def close(self, finished: Run | None) -> None:
        if self.logger is not None:
            self.logger.finalize("success" if finished else "failed")
            if finished:
                write_bytes(self.receipt, b"")
