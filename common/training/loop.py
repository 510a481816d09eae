"""Lightning's epoch loop, extended to validate, record history and save between batches.

A callback cannot do this: no hook runs after all of a batch's work is done, and only then is a
checkpoint complete. The batches themselves train exactly as in Lightning's own loop.
"""

import math
import time
from collections.abc import Mapping
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping
from lightning.pytorch.loops.training_epoch_loop import _TrainingEpochLoop
from torch import Tensor

from common.errors import Interrupted, WithheldError
from common.training import checkpoints
from common.training.callback import offer_to_monitors
from common.training.loader_position import LoaderPosition
from common.training.logged import HistoryLogger
from common.training.member import Member, Row
from common.training.resume import TrainerState
from common.training.trainer import OnStep, Termination

MAX_IDLE_BATCHES = 10_000  # give up if this many batches pass without any optimiser step


class Diverged(Exception):
    """The loss or a weight is not finite."""


class CellLoop(_TrainingEpochLoop):
    """The epoch loop of a cell that trains alone. `saved` is the checkpoint to resume from."""

    def __init__(
        self,
        trainer: Trainer,
        member: Member,
        logger: HistoryLogger,
        on_step: OnStep,
        saved: Mapping[str, Any] | None,
    ) -> None:
        super().__init__(trainer, max_steps=member.settings.max_steps)
        self.member, self.logger, self.on_step = member, logger, on_step
        self.saved = saved  # set to None once it has been restored
        self.trainer_state = TrainerState(trainer, member.device)
        self.termination = Termination()
        settings = member.settings
        self.batches_per_validation = settings.validate_every * settings.accumulate_grad_batches
        self.losses: list[Tensor] = []  # since the last validation
        self.lr: float | Tensor | None = None  # of the last update
        self.pending_row: Row | None = None  # held back, since the epoch's end may log more
        self.validation_due = self.save_due = False
        self.clock = time.monotonic()

    @property
    def global_step(self) -> int:
        step = super().global_step
        # Lightning would skip the closing hooks of a run that resumes after its last batch.
        return step if self.saved is None else min(step, self.max_steps - 1)

    def on_run_start(self, data_fetcher: Any) -> None:
        state = self.trainer_state
        if state.loader_position is None:
            state.loader_position = LoaderPosition(self.trainer, data_fetcher, self.member.device)
            # Lightning's own handler would stop a validation half way, with nothing saved.
            self.termination.listen()
            self.trainer._signal_connector.received_sigterm = False
            if self.saved is not None:
                self._restore(self.saved)
                return
            state.check()
        state.loader_position.start_epoch()
        super().on_run_start(data_fetcher)

    def _restore(self, saved: Mapping[str, Any]) -> None:
        """Load the checkpoint, after which Lightning runs as if it had never stopped."""
        self.trainer_state.load_state_dict(saved["trainer"])
        for loop in (self.trainer.fit_loop, self, self.val_loop):
            loop.on_iteration_done()
        self.member.load_state_dict(saved["member"])
        self.losses, self.lr, self.pending_row = [*saved["losses"]], saved["rate"], saved["row"]
        self.logger.latest, self.saved = saved["logger"], None

    def advance(self, data_fetcher: Any) -> None:
        self.flush_row()
        groups = self.trainer.optimizers[0].param_groups
        self.lr = groups[0].get("lr") if groups else None
        super().advance(data_fetcher)

    def record_loss(self, outputs: Any) -> None:
        loss = outputs.get("loss") if isinstance(outputs, Mapping) else outputs
        if isinstance(loss, Tensor):
            if self.trainer.accumulate_grad_batches > 1:  # Lightning has divided it
                loss = loss * self.trainer.accumulate_grad_batches
            self.losses.append(loss.detach() if loss.ndim == 0 else loss.detach().mean())

    def _should_check_val_fx(self, data_fetcher: Any) -> bool:
        return self.validation_due and self.trainer.enable_validation

    def on_advance_end(self, data_fetcher: Any) -> None:
        trainer, step = self.trainer, self.global_step
        last_epoch = trainer.current_epoch + 1 == trainer.max_epochs
        self.validation_due = (
            (self.total_batch_idx + 1) % self.batches_per_validation == 0
            or step >= self.max_steps
            or trainer.should_stop
            or (last_epoch and self._num_ready_batches_reached())
        )
        if self.validation_due:
            self.validate()
        super().on_advance_end(data_fetcher)
        self.member.on_update(step)
        self.save_due |= self.validation_due or self.termination.requested
        self.save_due |= step == self.member.also_save_at
        position = self.trainer_state.loader_position
        if self.save_due and position and position.can_be_saved:
            self._save()
            if self.termination.requested:
                raise Interrupted
        self.on_step(step)

    def validate(self) -> None:
        """Check for divergence, run the member's callbacks, and start a row of the history."""
        trainer, step = self.trainer, self.global_step
        if not step and self.total_batch_idx >= MAX_IDLE_BATCHES:
            raise WithheldError(
                f"No optimiser has stepped in {MAX_IDLE_BATCHES:,} batches, so trainer.max_steps "
                "would never be reached. Step those that `self.optimizers()` returns."
            )
        row: Row = {}
        if self.losses:
            row["train/loss"] = torch.stack(self.losses).float().mean().item()
            self.losses.clear()
        if self.lr is not None:
            row["train/lr"] = float(self.lr)
        if self.member.fit.loaders:
            row["epoch"] = trainer.current_epoch
        self.check_finite(row.get("train/loss", 0))
        scores = self.member.validate(step)
        self.pending_row = {"step": step, **row, **scores}
        if trainer.state.stage is None:  # the fit has ended
            return
        offer_to_monitors(trainer, scores)
        if not trainer.enable_validation:  # Lightning would never call these callbacks
            for callback in trainer.callbacks:
                if isinstance(callback, EarlyStopping | Checkpoint):
                    callback.on_validation_end(trainer, trainer.lightning_module)

    def check_finite(self, loss: float = 0) -> None:
        weights = [
            p.detach() for p in self.trainer.lightning_module.parameters() if p.requires_grad
        ]
        if not (math.isfinite(loss) and torch.nn.utils.get_total_norm(weights, 1).isfinite()):
            raise Diverged

    def flush_row(self) -> None:
        """Move the pending row into the history, together with what the module has logged."""
        if self.pending_row is not None:
            row, self.pending_row = self.pending_row, None
            self.member.record(row | self.logger.row(self.trainer))

    def add_elapsed_time(self) -> None:
        started, self.clock = self.clock, time.monotonic()
        self.member.seconds += self.clock - started

    def _save(self) -> None:
        self.add_elapsed_time()
        state: dict[str, Any] = {
            "trainer": self.trainer_state.state_dict(),
            "member": self.member.state_dict(),
            "losses": torch.stack(self.losses) if self.losses else [],
            "rate": self.lr,
            "row": self.pending_row,
            "logger": {name: float(value) for name, value in self.logger.latest.items()},
        }
        checkpoints.save(self.global_step, [(self.member.folder, state)], packed=False)
        self.save_due = False
