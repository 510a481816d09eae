"""Deciding, without running a fit, whether it can join a pack and with which other fits."""

from collections.abc import Hashable, Iterator

from torch import nn

from common.training.alone import has_nothing_to_train
from common.training.callback import MemberCallback
from common.training.hooks import callback_hooks, module_hooks
from common.training.member import Member
from common.training.stack import first_names, named_tensors

# These update each weight independently, so updating a pack's matrix updates each member exactly.
ELEMENTWISE = {f"torch.optim.{name}" for name in ("AdamW", "Adam", "SGD", "RMSprop", "Adagrad")}
UNTRAINED = "it has nothing to train"
_LAYER_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def why_not_packable(member: Member) -> str | None:
    """Return the first reason why the member cannot be in any pack, or None if it can."""
    return next(_reasons_not_to_pack(member), None)


def _reasons_not_to_pack(member: Member) -> Iterator[str]:
    fit, model, settings = member.fit, member.fit.model, member.settings
    if has_nothing_to_train(fit):
        yield UNTRAINED
    if fit.loaders:
        yield "its batches come from a loader"
    if not model.automatic_optimization:
        yield "it optimises manually"
    for hook in module_hooks(model):
        yield f"{type(model).__name__} overrides {hook}"
    for callback in fit.callbacks:
        if not isinstance(callback, MemberCallback):
            yield f"its callback {type(callback).__name__} is not a MemberCallback"
        else:
            for hook in callback_hooks(callback):
                yield f"its callback {type(callback).__name__} overrides {hook}"
    if settings.optimizer.target not in ELEMENTWISE:
        yield f"packs do not serve the optimiser {settings.optimizer.target}"
    if settings.accumulate_grad_batches > 1:
        yield "it accumulates gradients"
    yield from describe_hooks(model)
    for layer in model.modules():
        if isinstance(layer, nn.RNNBase):
            yield f"nn.{type(layer).__name__} cannot be stacked"
    if any(map(nn.parameter.is_lazy, model.parameters())):
        yield "it has lazy parameters"
    if len({p.dtype for p in model.parameters() if p.requires_grad}) > 1:
        yield "its parameters differ in dtype"


def describe_hooks(model: nn.Module) -> Iterator[str]:
    """Describe each torch hook on the model's layers and parameters."""
    for name, layer in model.named_modules():
        if any(getattr(layer, hooks) for hooks in _LAYER_HOOKS):
            yield f"it has a torch hook on `{name or 'self'}`"
    for name, parameter in model.named_parameters():
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            yield f"it has a torch hook on `{name}`"


def stacking_key(member: Member) -> Hashable:
    """Return a key that is equal for members whose tensors can be stacked."""
    fit = member.fit
    return (
        # Each parametrized layer has a class of its own, so classes are compared by name.
        tuple((name, type(layer).__qualname__) for name, layer in fit.model.named_modules()),
        tuple(first_names(fit.model).items()),
        tuple((t.shape, t.dtype, t.requires_grad) for _, t in named_tensors(fit.model)),
        tuple((key, rows.shape[1:], rows.dtype) for key, rows in fit.rows.items()),
        int(fit.sampler.rows_per_stratum.sum()),
    )
