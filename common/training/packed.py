"""Training a pack under Lightning, with its agreement checks, validations and checkpoints."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from lightning import Callback, Trainer

from common.errors import Interrupted
from common.training import checkpoints
from common.training.agreement import check_unchanged, fingerprint_model
from common.training.attributes import Attributes
from common.training.member import Member
from common.training.optimizer import learning_rate
from common.training.pack import CHECKED_FIRST_STEPS, Pack
from common.training.resume import stateless_callbacks
from common.training.step import Step
from common.training.trainer import OnStep, Termination, build_trainer


def train_pack(
    members: Sequence[Member],
    start: int = 0,
    compiled: bool = False,
    on_step: OnStep = lambda step: None,
) -> None:
    """Train from the members' checkpoints of step `start` to the end.

    A member that diverges is marked as failed and the others go on. SIGTERM saves every member at
    the current step and raises `Interrupted`. After `NotPackable`, build the fits anew.
    """
    settings, device = members[0].settings, members[0].device
    steps = [Step(member.fit.model.to(device)) for member in members]
    with ExitStack() as stack:
        for step in steps:
            stack.enter_context(step.in_place_of_trainer())
        pack_callback = _PackCallback(Pack(members, steps, compiled), on_step)
        pack_callback.resume(start)
        if start == settings.max_steps:
            return
        trainer = build_trainer(
            settings,
            device,
            members[0].folder,
            max_epochs=1,
            callbacks=[pack_callback],
            barebones=True,
        )
        with pack_callback.termination.handle_signals():
            trainer.fit(pack_callback.pack, range(start, settings.max_steps))


class _PackCallback(Callback):
    """Checks, validates and saves a pack between its steps.

    Validation comes before saving, so a checkpoint holds any selection made at its step.
    """

    def __init__(self, pack: Pack, on_step: OnStep) -> None:
        self.pack, self.members, self.on_step = pack, pack.members, on_step
        self.settings = pack.members[0].settings
        self.termination = Termination()
        self.clock = time.monotonic()
        self.fingerprints = [fingerprint_model(member.fit.model) for member in self.members]
        self.attributes = [Attributes() for _ in self.members]
        for member, attributes in zip(self.members, self.attributes, strict=True):
            attributes.watch(stateless_callbacks([*member.callbacks]))

    def resume(self, start: int) -> None:
        """Load every member's checkpoint of step `start`. At step 0, check that they can save."""
        if start == 0:
            for member in self.members:
                checkpoints.check_loadable([c.state_dict() for c in member.callbacks], "a callback")
                checkpoints.mark_start(member.folder)
            return
        states = [checkpoints.load(m.folder, start, m.device) for m in self.members]
        for member, attributes, state in zip(self.members, self.attributes, states, strict=True):
            member.load_state_dict(state["member"])
            member.random |= state["random"]
            attributes.restore(state["attributes"])
            for callback, saved in zip(member.callbacks, state["callbacks"], strict=True):
                callback.load_state_dict(saved)
        self.pack.restore([state["pack"] for state in states])
        self.pack.load_generators()
        self.pack.agreement.scales = [state["scales"] for state in states]

    def on_train_batch_start(self, trainer: Trainer, _: Any, batch: int, *__: Any) -> None:
        # The check at the last step catches a module whose step has changed through hidden state.
        if batch < CHECKED_FIRST_STEPS or batch + 1 == self.settings.max_steps:
            self.pack.check_agreement(batch)

    def on_train_batch_end(self, trainer: Trainer, _: Any, __: Any, batch: int, *___: Any) -> None:
        step, stopping = batch + 1, self.termination.requested
        due = step % self.settings.validate_every == 0 or step == self.settings.max_steps
        healthy = [member for member in self.members if not member.failed]
        for member in healthy:
            member.on_update(step)
        if due or stopping or any(member.also_save_at == step for member in healthy):
            self.pack.store_generators()
            if due:
                self._validate(step)
            self._save(step)
            self.pack.load_generators()
            if self.termination.requested:
                raise Interrupted
        self.on_step(step)
        trainer.should_stop = all(member.failed for member in self.members)

    def _validate(self, step: int) -> None:
        pack = self.pack
        losses = pack.loss_sum / ((step - 1) % self.settings.validate_every + 1)
        finite = losses.isfinite() & pack.stack.weights.isfinite().all(dim=1)
        pack.loss_sum.zero_()
        for index, (loss, healthy) in enumerate(zip(losses.tolist(), finite.tolist(), strict=True)):
            member = self.members[index]
            if member.failed:
                continue
            if not healthy:
                member.fail_as_diverged(step)
                continue
            row = {"step": step, "train/loss": loss}
            row["train/lr"] = learning_rate(step, member.settings)
            with member.use_random_state():
                row |= member.validate(step)
            if member.callbacks and step < self.settings.max_steps:
                check_unchanged(member.fit.model, self.fingerprints[index], "a callback")
            member.record(row | pack.logged_row(index, step))

    def _save(self, step: int) -> None:
        started, self.clock = self.clock, time.monotonic()
        for member in self.members:
            member.seconds += (self.clock - started) / len(self.members)
        states = (
            (member.folder, self._checkpoint_of(index))
            for index, member in enumerate(self.members)
            if not member.failed
        )
        checkpoints.save(step, states, packed=True)

    def _checkpoint_of(self, index: int) -> dict[str, Any]:
        member, scales = self.members[index], self.pack.agreement.scales
        return {
            "pack": self.pack.member_state(index),
            "member": member.state_dict(),
            "random": member.random,
            "callbacks": [callback.state_dict() for callback in member.callbacks],
            "attributes": self.attributes[index].save(),
            "scales": scales[index],
        }
