"""A module's training step outside a `Trainer`, as a pack runs it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.signature_utils import is_param_in_hook_signature
from torch import Tensor, nn

from common.training.fit import Batch

EPOCH = "_epoch"  # ends the name of a value that is averaged over the epoch, as under Lightning


class NotPackable(Exception):
    """A pack would not train these cells as each would train alone. The message says why."""


class Unavailable:
    """Stands for a value that a pack cannot supply. Any use of it raises `NotPackable`."""

    def __init__(self, reason: str) -> None:
        self._reason = reason

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise NotPackable(self._reason)

    def __getattr__(self, name: str) -> NoReturn:
        self._refuse()

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = (*args, *(kwargs or {}).values())
        raise NotPackable(next((v._reason for v in given if isinstance(v, cls)), "it cannot stack"))


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow", "matmul", "and")
for _name in (
    *("bool", "int", "float", "index", "hash", "format", "len", "iter", "getitem", "call"),
    *("neg", "abs", "eq", "ne", "lt", "le", "gt", "ge"),
    *_ARITHMETIC,
    *(f"r{name}" for name in _ARITHMETIC),
):
    setattr(Unavailable, f"__{_name}__", Unavailable._refuse)

_BATCH_IDX = Unavailable("its training_step uses batch_idx")
_TRAINER = Unavailable("it uses self.trainer, self.global_step, self.current_epoch or self.logger")


@contextmanager
def without_trainer(model: LightningModule) -> Iterator[None]:
    """Make any use of `model.trainer` raise, so that a model cannot mistake its step for 0."""
    model.trainer = _TRAINER  # type: ignore[assignment]
    try:
        yield
    finally:
        model.trainer = None


class Step(nn.Module):
    """`functional_call` runs `forward`; this makes that the model's training step."""

    def __init__(self, model: LightningModule) -> None:
        super().__init__()
        self.model = model
        takes_batch_idx = is_param_in_hook_signature(model.training_step, "batch_idx", min_args=2)
        self.batch_idx = (_BATCH_IDX,) if takes_batch_idx else ()
        self.logged: dict[str, Tensor] = {}
        self.by_epoch: dict[str, str] = {}  # for each epoch mean, its name in the history

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the loss, and the values that the step passed to `self.log`."""
        output: Any = self.model.training_step(batch, *self.batch_idx)
        loss = output.get("loss") if isinstance(output, Mapping) else output
        if not isinstance(loss, Tensor):
            raise NotPackable("its training_step returns no loss")
        logged = {name: self.logged.pop(name) for name in [*self.logged]}
        return loss.reshape(()), logged

    @contextmanager
    def in_place_of_trainer(self) -> Iterator[None]:
        """Collect the model's calls of `self.log`, and refuse its other uses of a `Trainer`."""
        vars(self.model)["log"] = self._log
        try:
            with without_trainer(self.model):
                yield
        finally:
            del vars(self.model)["log"]

    def _log(
        self,
        name: str,
        value: Any,
        prog_bar: bool = False,
        logger: bool | None = None,
        on_step: bool | None = None,
        on_epoch: bool | None = None,
        reduce_fx: Any = "mean",
        **_: Any,
    ) -> None:
        if logger is False:
            return
        if not isinstance(value, Tensor | int | float):
            raise NotPackable(f"it logs a {type(value).__name__} as '{name}'")
        if on_epoch and reduce_fx != "mean":
            raise NotPackable(f"it logs '{name}' with a reduce_fx of its own")
        if not isinstance(value, Tensor):
            value = torch.full((), value, device=self.model.device)
        value = value.detach().float().reshape(())
        if on_step is not False:
            self.logged[f"{name}_step" if on_epoch else name] = value
        if on_epoch:
            self.logged[f"{name}{EPOCH}"] = value
            self.by_epoch[f"{name}{EPOCH}"] = name if on_step is False else f"{name}{EPOCH}"
