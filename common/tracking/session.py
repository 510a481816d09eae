"""Importing and configuring W&B's client. Only `logger=wandb` imports it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from common.errors import WithheldError
from common.experiment.options import Logger


def import_wandb() -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    return wandb


def client_settings(logger: Logger) -> Any:
    """Return W&B's settings from its files and variables, overridden by the `logger` keys."""
    settings = import_wandb().Settings()
    settings.update_from_system_settings()
    settings.update_from_env_vars(os.environ)
    settings.update_from_dict({"mode": logger.mode, "entity": logger.entity})
    if settings.mode == "disabled":
        raise WithheldError("it is disabled; give logger.mode=online or logger.mode=offline")
    return settings


def start_run(identifier: str, description: dict[str, Any], folder: Path, offline: bool) -> Any:
    """Start a run whose files go under `folder`. Online, this waits for the server."""
    wandb = import_wandb()
    folder.mkdir(parents=True, exist_ok=True)
    return wandb.init(
        id=identifier,
        mode="offline" if offline else "online",
        dir=folder,
        # Online, the client drops the steps that the server has. A sync would append them again.
        resume=None if offline else "allow",
        reinit="create_new",  # a process has many runs open
        settings=wandb.Settings(
            console="off",
            symlink=False,
            x_disable_stats=True,
            x_disable_meta=True,
            x_save_requirements=False,
            disable_git=True,
        ),
        **description,
    )


@contextmanager
def closing_on_error(run: Any) -> Iterator[Any]:
    """End the run as failed if the block raises. While it is open, its id cannot be tried again."""
    try:
        yield run
    except Exception:
        with suppress(Exception):
            run.finish(exit_code=1)
        raise
