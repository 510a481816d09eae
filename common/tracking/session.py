"""Talking to W&B so that no failure there can cost a run. Only `logger=wandb` imports it."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from common.errors import WithheldError, describe
from common.experiment.options import Options

TIMEOUT_SECONDS = 60


def import_wandb() -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    os.environ.setdefault("WANDB_SILENT", "true")
    import wandb

    return wandb


class Session:
    """Warns once at W&B's first failure, and then stops sending. Local records stay complete."""

    def __init__(self, options: Options, experiment: str) -> None:
        self.logger, self.root, self.experiment = options.logger, Path(options.root), experiment
        self.active = self.logger.name == "wandb"

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self.active:
                print(
                    f"warning: W&B failed ({describe(error)}). No result depends on it, and "
                    "`withheld report` with logger=wandb sends what it missed.",
                    file=sys.stderr,
                )
            self.active = False

    def start(self, identifier: str, **description: Any) -> Any:
        wandb = import_wandb()
        run = wandb.init(
            id=identifier,
            project=self.logger.project,
            entity=self.logger.entity,
            mode=self.logger.mode,
            group=self.experiment,
            dir=self.root,
            resume=None if self.logger.offline else "allow",
            reinit="create_new",  # a pack has many runs open in one process
            settings=wandb.Settings(
                console="off",
                init_timeout=TIMEOUT_SECONDS,
                finish_timeout=TIMEOUT_SECONDS,
                finish_timeout_raises=True,
                login_timeout=1,
                x_disable_stats=True,
                x_disable_meta=True,
                x_save_requirements=False,
                disable_git=True,
            ),
            **description,
        )
        if run.disabled:  # as after a login that timed out; nothing must count as sent
            run.finish()
            raise WithheldError("it is disabled or not logged in; try `wandb login`")
        return run

    def receipt(self, identifier: str) -> Path:
        """Return the path of a file that exists once the W&B run of this id is complete."""
        return self.root / "wandb" / "sent" / identifier
