"""Finding which of Lightning's hooks a module or a callback overrides."""

from collections.abc import Callable
from typing import Any

from lightning import Callback, LightningModule
from lightning.pytorch.core import hooks

from common.training.callback import MemberCallback

_OUTSIDE_A_FIT = ("test", "predict")
_MODULE_HOOKS = (
    "configure_optimizers",
    "configure_callbacks",
    "configure_gradient_clipping",
    "clip_gradients",
    "backward",
    "optimizer_step",
    "optimizer_zero_grad",
    "lr_scheduler_step",
    *(
        name
        for group in (hooks.ModelHooks, hooks.DataHooks, hooks.CheckpointHooks)
        for name in vars(group)
        if not name.startswith("_") and not any(word in name for word in _OUTSIDE_A_FIT)
    ),
)
_CALLBACK_HOOKS = tuple(
    name
    for name in vars(Callback)
    if name.startswith(("on_", "setup", "teardown"))
    and not any(word in name for word in _OUTSIDE_A_FIT)
)


def fallback[F: Callable[..., Any]](hook: F) -> F:
    """Mark a hook as a default for a user's own `Trainer`. A cell treats it as not overridden."""
    hook.is_fallback = True  # type: ignore[attr-defined]
    return hook


def overrides(instance: object, name: str, base: type = LightningModule) -> bool:
    hook = getattr(instance, name)
    inherited = getattr(hook, "__func__", hook) is getattr(base, name)
    return not (inherited or getattr(hook, "is_fallback", False))


def module_hooks(model: LightningModule) -> list[str]:
    """List the overridden hooks that a fit calls, other than the training and validation steps."""
    return [name for name in _MODULE_HOOKS if overrides(model, name)]


def callback_hooks(callback: MemberCallback) -> list[str]:
    return [name for name in _CALLBACK_HOOKS if overrides(callback, name, MemberCallback)]
