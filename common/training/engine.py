"""Training a pack under Lightning, with validation, checkpoints and exact resume."""

import logging
import signal
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]
from lightning.pytorch.utilities.exceptions import SIGTERMException

from common.errors import Interrupted
from common.settings import TrainerSettings
from common.training import checkpoints
from common.training.member import Member
from common.training.pack import Pack, learning_rate


def build_trainer(
    settings: TrainerSettings, device: torch.device, folder: Path, callbacks: Sequence[Callback]
) -> Trainer:
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", message=".*LeafSpec.*")  # Lightning's own use of torch
    return Trainer(
        accelerator=device.type,
        devices=[device.index or 0] if device.type == "cuda" else 1,
        precision=settings.precision,
        max_epochs=1,
        callbacks=[*callbacks],
        # A cell is one process whatever Slurm's variables say, and the store keeps its records.
        plugins=[LightningEnvironment()],
        default_root_dir=folder,  # under Slurm it would load any `hpc_ckpt_*` found there
        barebones=True,
    )


def train_pack(
    members: Sequence[Member],
    settings: TrainerSettings,
    device: torch.device,
    start: int = 0,
    compiled: bool = False,
    on_step: Callable[[int], None] = lambda step: None,
) -> None:
    """Train from the members' checkpoints of step `start` to the end.

    A member that diverges is marked as failed and the others go on. SIGTERM saves every member at
    the current step and raises `Interrupted`.
    """
    if not any(p.requires_grad for p in members[0].fit.model.parameters()):
        for member in members:
            member.fit.model.to(device)
            member.validate(0, {})
        return
    pack = Pack([m.fit for m in members], [m.seed for m in members], settings, device, compiled)
    _resume(pack, members, start)
    if start == settings.max_steps:
        return
    supervisor = _Supervisor(pack, members, on_step)
    trainer = build_trainer(settings, device, members[0].folder, [supervisor])
    handler = signal.signal(signal.SIGTERM, supervisor.terminate)
    try:
        trainer.fit(pack, range(start, settings.max_steps))
    except SIGTERMException:  # Lightning would exit with status 0
        raise Interrupted from None
    except SystemExit as stop:  # and on Ctrl-C with status 1, ignoring any further Ctrl-C
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise Interrupted(signal.SIGINT) from None
        raise
    finally:
        signal.signal(signal.SIGTERM, handler)
    if supervisor.terminated:
        raise Interrupted


def _resume(pack: Pack, members: Sequence[Member], start: int) -> None:
    if start == 0:
        for member in members:
            checkpoints.mark_start(member.folder)
        return
    states = [checkpoints.load(member.folder, start) for member in members]
    pack.restore([state["pack"] for state in states], start)
    for member, state in zip(members, states, strict=True):
        member.load_state_dict(state["member"])
        for row in member.history:
            member.on_row(row)


class _Supervisor(Callback):
    """Validates, then saves, so that a checkpoint always holds the selection made at its step."""

    def __init__(
        self, pack: Pack, members: Sequence[Member], on_step: Callable[[int], None]
    ) -> None:
        self.pack, self.members, self.on_step = pack, members, on_step
        self.terminated = False
        self.clock = time.monotonic()

    def terminate(self, *_: object) -> None:
        self.terminated = True

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        step, settings = batch + 1, self.pack.settings
        due = step % settings.validate_every == 0 or step == settings.max_steps
        if due:
            self._validate(step)
        if due or self.terminated:
            self._save(step)
        if self.terminated:
            raise Interrupted
        self.on_step(step)
        trainer.should_stop = all(member.failed for member in self.members)

    def _validate(self, step: int) -> None:
        pack, settings = self.pack, self.pack.settings
        losses = pack.loss_sum / ((step - 1) % settings.validate_every + 1)
        finite = losses.isfinite() & pack.weights.isfinite().all(dim=1)
        pack.loss_sum.zero_()
        for member, loss, healthy in zip(
            self.members, losses.tolist(), finite.tolist(), strict=True
        ):
            if member.failed:
                continue
            if healthy:
                member.validate(
                    step, {"train/loss": loss, "train/lr": learning_rate(step, settings)}
                )
            else:
                member.fail(f"The loss or a weight is not finite (NaN or infinite) by step {step}.")

    def _save(self, step: int) -> None:
        started, self.clock = self.clock, time.monotonic()
        for member in self.members:
            member.seconds += (self.clock - started) / len(self.members)
        states = (
            (member.folder, {"pack": self.pack.member_state(index), "member": member.state_dict()})
            for index, member in enumerate(self.members)
            if not member.failed
        )
        checkpoints.save(step, states)
