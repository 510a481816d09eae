"""A pack: models of one shape that train as one stacked model, and never affect each other.

All trained weights lie in one matrix, a row for each member. AdamW works element by element, so
one fused update of that matrix is each member's own update; only clipping has to go row by row.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn

from common.settings import TrainerSettings
from common.training.batches import PackBatches
from common.training.dropout import Masks
from common.training.fit import Batch, Fit

PIECE = 1 << 23  # weights squared at once, so that a large model needs no second gradient


def learning_rate(step: int, settings: TrainerSettings) -> float:
    """The rate of update number `step`, counted from 1."""
    if step <= settings.warmup_steps:
        return settings.lr * step / settings.warmup_steps
    if settings.final_lr is None:
        return settings.lr
    done = (step - settings.warmup_steps) / (settings.max_steps - settings.warmup_steps)
    return (
        settings.final_lr + (settings.lr - settings.final_lr) * (1 + math.cos(math.pi * done)) / 2
    )


class _Loss(nn.Module):
    """`functional_call` runs `forward`; this makes that the model's training step."""

    def __init__(self, model: LightningModule) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> Any:
        return self.model.training_step(batch)


class Pack(LightningModule):
    def __init__(
        self,
        fits: Sequence[Fit],
        seeds: Sequence[int],
        settings: TrainerSettings,
        device: torch.device,
        compiled: bool = False,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.batches = PackBatches(fits, device)
        self.members = [_Loss(fit.model.to(device)).train() for fit in fits]
        self.shapes = self._trained_shapes()
        self.masks = Masks(self.members[0], seeds, device)
        self.weights = nn.Parameter(self._gather())  # [member, weight]
        self.constants = self._constants()
        self.optimizer = torch.optim.AdamW(
            [self.weights], betas=settings.betas, weight_decay=settings.weight_decay, fused=True
        )
        self.loss_sum = torch.zeros(len(fits), device=device)  # since the last validation
        self.losses: Callable[..., Tensor] = self._losses
        # A step is hundreds of tiny kernels, which a GPU replays faster as one CUDA graph.
        self.graphed = compiled and device.type == "cuda"
        if compiled:
            mode = "reduce-overhead" if self.graphed else None
            self.losses = torch.compile(self._losses, fullgraph=True, dynamic=False, mode=mode)

    def _trained_shapes(self) -> dict[str, torch.Size]:
        """The parameters that a step reaches. As under plain AdamW, the others do not decay."""
        first = self.members[0]
        free = {name: p for name, p in first.named_parameters() if p.requires_grad}
        loss = first({key: value[0] for key, value in self.batches(0).items()})
        gradients = torch.autograd.grad(loss, [*free.values()], allow_unused=True)
        return {
            n: p.shape for (n, p), g in zip(free.items(), gradients, strict=True) if g is not None
        }

    def _gather(self) -> Tensor:
        """Stack the members' weights, and make each member's parameters views of its row."""
        parameters = [[m.get_parameter(name) for name in self.shapes] for m in self.members]
        weights = torch.stack([nn.utils.parameters_to_vector(own) for own in parameters]).detach()
        for row, own in zip(weights, parameters, strict=True):
            nn.utils.vector_to_parameters(row, own)
        return weights

    def _constants(self) -> dict[str, Tensor]:
        """Frozen parameters and buffers, stacked."""
        tensors = [dict([*m.named_parameters(), *m.named_buffers()]) for m in self.members]
        names = [name for name, tensor in tensors[0].items() if not tensor.requires_grad]
        return {name: torch.stack([own[name] for own in tensors]) for name in names}

    def _losses(self, weights: Tensor, fixed: Batch, batch: Batch) -> Tensor:
        if len(self.members) > 1:
            losses: Tensor = torch.vmap(self._loss)(weights, fixed, batch)
            return losses
        return self._loss(weights.squeeze(0), _only(fixed), _only(batch))[None]

    def _loss(self, weights: Tensor, fixed: Batch, batch: Batch) -> Tensor:
        parts = weights.split([shape.numel() for shape in self.shapes.values()])
        named = {n: p.view(s) for (n, s), p in zip(self.shapes.items(), parts, strict=True)}
        loss: Tensor = torch.func.functional_call(
            self.members[0], {**named, **fixed}, (batch,), tie_weights=False
        )
        return loss

    def training_step(self, step: int) -> Tensor:
        """`step` updates have been made. The batch, masks and rate follow from that alone."""
        self.optimizer.param_groups[0]["lr"] = learning_rate(step + 1, self.settings)
        if self.graphed:  # the last step's losses and gradient may now be overwritten
            self.weights.grad = None
            torch.compiler.cudagraph_mark_step_begin()
        losses = self.losses(self.weights, self.constants | self.masks(step), self.batches(step))
        self.loss_sum += losses.detach()
        return losses.sum()

    def on_before_optimizer_step(self, optimizer: object) -> None:
        gradient = self.weights.grad
        assert gradient is not None
        # Not vector_norm, whose running sum loses three digits over a million weights on CPU.
        sums = [part.square().sum(dim=1, keepdim=True) for part in gradient.split(PIECE, dim=1)]
        norm = functools.reduce(torch.add, sums).sqrt()
        gradient.mul_((self.settings.clip / (norm + 1e-6)).clamp(max=1))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimizer

    def member_state(self, index: int) -> dict[str, Tensor]:
        moments = self.optimizer.state[self.weights]
        rows = {"weights": self.weights, "loss_sum": self.loss_sum}
        rows |= {key: moments[key] for key in ("exp_avg", "exp_avg_sq")}
        return {key: value[index].detach().to("cpu", copy=True) for key, value in rows.items()}

    def restore(self, states: Sequence[Mapping[str, Tensor]], step: int) -> None:
        device = self.weights.device
        rows = {key: torch.stack([state[key] for state in states]).to(device) for key in states[0]}
        self.weights.detach().copy_(rows.pop("weights"))
        self.loss_sum = rows.pop("loss_sum")
        self.optimizer.state[self.weights] = rows | {
            "step": torch.tensor(float(step), device=device)
        }


def _only(stacked: Batch) -> Batch:
    return {key: value[0] for key, value in stacked.items()}
