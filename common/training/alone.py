"""Training one cell under a stock `Trainer`. This is the reference that a pack must match."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch import callbacks as stock

from common.errors import WithheldError, describe
from common.training import checkpoints
from common.training.batches import SampledLoader
from common.training.fit import Fit, Loaders
from common.training.hooks import module_hooks, overrides
from common.training.logged import HistoryLogger
from common.training.loop import CellLoop, Diverged
from common.training.member import Member
from common.training.optimizer import build_optimizer_and_schedule
from common.training.process import forking_loader_workers
from common.training.resume import RESUME_PATH, CannotResume, LoadedCheckpoint
from common.training.trainer import OnStep, build_trainer

LOG_EVERY_N_STEPS = 50  # Lightning's default, which callbacks such as LearningRateMonitor follow


def has_nothing_to_train(fit: Fit) -> bool:
    if fit.loaders is None and not fit.rows:
        return True
    return not (any(p.requires_grad for p in fit.model.parameters()) or module_hooks(fit.model))


def train_alone(
    member: Member,
    start: int = 0,
    compiled: bool = False,
    on_step: OnStep = lambda step: None,
    folder: Path | None = None,
    experiment: Callable[[], Any] = lambda: None,
) -> None:
    """Train from the checkpoint of step `start` to the end.

    Callbacks write their files to `folder`, and `experiment` gives the module's
    `self.logger.experiment`. A member that diverges is marked as failed. SIGTERM saves the current
    step and raises `Interrupted`.
    """
    with member.use_random_state():
        if has_nothing_to_train(member.fit):
            member.fit.model.to(member.device)
            member.record({"step": 0, **member.validate(0)})
            return
        logger = HistoryLogger(folder or member.folder, experiment)
        loop = _build_loop(member, start, logger, on_step)
        try:
            _run_trainer(member, loop, compiled)
            member.fit.model.to(member.device)  # Lightning leaves it on the CPU
            if loop.pending_row is None and _last_step(member) != loop.global_step:
                loop.validate()  # it stopped at the end of an epoch
            loop.check_finite()
        except Diverged:
            member.fail_as_diverged(loop.global_step)
            return
        loop.pending_row = loop.pending_row or dict(member.history[-1])
        loop.flush_row()
        loop.add_elapsed_time()


def _last_step(member: Member) -> float | None:
    return member.history[-1]["step"] if member.history else None


def _build_loop(member: Member, start: int, logger: HistoryLogger, on_step: OnStep) -> CellLoop:
    """Build the cell's `Trainer`, install a `CellLoop` in it, and return that loop."""
    fit, settings = member.fit, member.settings
    if not fit.model.automatic_optimization:
        for key, unset in (("clip", None), ("accumulate_grad_batches", 1)):
            if getattr(settings, key) != unset:
                raise WithheldError(
                    f"{type(fit.model).__name__} optimises manually, so Lightning cannot apply "
                    f"trainer.{key}. Set trainer.{key}={unset or 'null'}, and do that in its "
                    "training_step."
                )
    try:
        saved = checkpoints.load(member.folder, start, member.device) if start else None
    except pickle.UnpicklingError as error:
        raise CannotResume("its checkpoint holds an object that is not safe to load") from error
    loop_callback = _LoopCallback()
    trainer = build_trainer(
        settings,
        member.device,
        logger.folder,
        max_steps=settings.max_steps,
        max_epochs=settings.max_epochs,
        gradient_clip_val=settings.clip,
        accumulate_grad_batches=settings.accumulate_grad_batches,
        val_check_interval=settings.validate_every * settings.accumulate_grad_batches,
        check_val_every_n_epoch=None,
        num_sanity_val_steps=0,
        callbacks=[loop_callback, *fit.callbacks],
        logger=logger,
        log_every_n_steps=min(LOG_EVERY_N_STEPS, settings.validate_every),
        enable_checkpointing=any(isinstance(c, stock.Checkpoint) for c in fit.callbacks),
        enable_progress_bar=any(isinstance(c, stock.ProgressBar) for c in fit.callbacks),
        enable_model_summary=False,
        enable_autolog_hparams=False,
        plugins=[LoadedCheckpoint(dict(saved["trainer"]["lightning"]))] if saved else [],
    )
    loop_callback.loop = trainer.fit_loop.epoch_loop = CellLoop(
        trainer, member, logger, on_step, saved
    )
    return loop_callback.loop


def _run_trainer(member: Member, loop: CellLoop, compiled: bool) -> None:
    """Call `Trainer.fit`, and turn the failures that we can explain into our own errors."""
    fit, settings = member.fit, member.settings
    batches = settings.max_steps * settings.accumulate_grad_batches
    loaders = fit.loaders or Loaders(SampledLoader(fit, batches, member.device))
    attributes: dict[str, Any] = {}
    if not overrides(fit.model, "configure_optimizers"):
        attributes["configure_optimizers"] = lambda: build_optimizer_and_schedule(
            fit.model.parameters(), settings
        )
    if loop.saved:  # layers that a hook adds are not there yet; they are restored after the hooks
        attributes["_strict_loading"] = False
    if compiled:
        # With `fallback_random`, it draws the numbers that it would uncompiled.
        attributes["training_step"] = torch.compile(
            fit.model.training_step, options={"fallback_random": True}
        )
    try:
        with (
            _temporary_attributes(fit.model, attributes),
            loop.termination.handle_signals(),
            forking_loader_workers(),
        ):
            loop.trainer.fit(fit.model, **vars(loaders), ckpt_path=loop.saved and RESUME_PATH)
    except Exception as error:
        if "conditioned on metric" in str(error) and not member.history:
            raise WithheldError(
                f"{str(error).partition('. ')[0]}. If validation logs it, lower "
                f"trainer.validate_every={settings.validate_every} to at most the "
                f"{loop.trainer.num_training_batches} batches of an epoch."
            ) from error
        if loop.saved is None or isinstance(
            error, WithheldError | torch.OutOfMemoryError | OSError
        ):
            raise
        raise CannotResume(describe(error)) from error


@contextmanager
def _temporary_attributes(model: LightningModule, attributes: dict[str, Any]) -> Iterator[None]:
    earlier = {name: vars(model)[name] for name in attributes if name in vars(model)}
    vars(model).update(attributes)
    try:
        yield
    finally:
        for name in attributes:
            del vars(model)[name]
        vars(model).update(earlier)


class _LoopCallback(Callback):
    """Passes each loss to the `CellLoop`, and checks the setup once Lightning has completed it."""

    loop: CellLoop

    def state_dict(self) -> dict[str, Any]:
        """Defined so that this callback's attributes are not saved in a checkpoint."""
        return {}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        callbacks = trainer.callbacks  # type: ignore[attr-defined]
        self.loop.member.set_callbacks(callbacks)  # now including `configure_callbacks`
        for callback in callbacks:
            name = type(callback).__name__
            if isinstance(callback, stock.BatchSizeFinder | stock.LearningRateFinder):
                raise WithheldError(
                    f"{name} would train the cell with other settings than its recipe names. Run "
                    "it under a Trainer of your own, and put what it finds into the YAML."
                )
            if isinstance(callback, stock.StochasticWeightAveraging):
                if trainer.max_epochs == -1:
                    raise WithheldError(f"{name} counts epochs, so it needs trainer.max_epochs.")
                if self.loop.saved:
                    raise CannotResume(f"{name} resumes only at the start of an epoch")

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.loop.trainer_state.watch(pl_module)
        remark, name = self.loop.member.on_remark, type(pl_module).__name__
        if overrides(pl_module, "validation_step") and not trainer.enable_validation:
            remark(
                f"{name}.validation_step is not called, since it has no validation loader. Give "
                "one to Fit.from_loaders, or define val_dataloader."
            )
        by_epoch = any(config.interval == "epoch" for config in trainer.lr_scheduler_configs)
        if by_epoch and pl_module.automatic_optimization and not self.loop.member.fit.loaders:
            remark(
                f"{name} has a scheduler that steps after each epoch, and a sampler's batches are "
                "all one epoch. Give it 'interval': 'step', or use Fit.from_loaders."
            )

    def on_train_batch_end(self, trainer: Trainer, _: Any, outputs: Any, *__: Any) -> None:
        self.loop.record_loss(outputs)
