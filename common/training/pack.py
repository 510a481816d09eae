"""The LightningModule that trains several cells as one stacked model."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn

from common.training.agreement import Agreement, attribute_stand_ins, plain_step
from common.training.batches import PackBatches
from common.training.compiling import check_compiled_gradients
from common.training.dropout import Dropout
from common.training.fit import Batch
from common.training.member import Member, Row
from common.training.optimizer import build_optimizer, learning_rate
from common.training.stack import Stack, equal_runs
from common.training.step import NotPackable, Step

# One step is too few: a layer that starts at zero gives the layers below it no gradient at first.
CHECKED_FIRST_STEPS = 2
NORM_CHUNK = 1 << 23  # gradient entries squared at once, which bounds the memory of clipping


class Pack(LightningModule):
    """Each member keeps its own learning rate, weight decay, clipping and dropout masks."""

    def __init__(
        self,
        members: Sequence[Member],
        steps: Sequence[Step],
        compiled: bool = False,
    ) -> None:
        super().__init__()
        self.members, device = members, members[0].device
        self.batches = PackBatches([member.fit for member in members], device)
        # All members run the first one's Python, so the step must not read attributes that differ.
        unreadable = attribute_stand_ins([member.fit.model for member in members])
        first = plain_step(members[0], steps[0], self.batches.of_member(0, 0), unreadable)
        if not first.gradients or any(g.is_sparse for g in first.gradients.values()):
            raise NotPackable("its gradients are sparse or absent")
        self.stack = Stack(steps, first.gradients)
        self.agreement = Agreement(self.stack, members, unreadable)
        self.dropouts: dict[str, tuple[Dropout, torch.Size]] = {
            f"{name}.mask": (steps[0].get_submodule(name), shape)  # type: ignore[misc]
            for name, shape in first.dropouts
        }
        self.generators = [torch.Generator(device) for _ in members]
        self.groups = equal_runs([member.settings for member in members])
        self.optimizer = self._build_optimizer()
        # Each is [member]: the loss since the last validation, and each logged value.
        self.loss_sum = torch.zeros(len(members), device=device)
        self.logged = {name: torch.zeros_like(self.loss_sum) for name in first.logged}
        self.losses, self.compiled = self.stack.losses, compiled
        self.uncompiled_gradient: Tensor | None = None  # which this step's must equal
        # A step is hundreds of tiny kernels, which a GPU replays faster as one CUDA graph.
        self.graphed = compiled and device.type == "cuda"
        if compiled:
            mode = "reduce-overhead" if self.graphed else None
            self.losses = torch.compile(self.losses, fullgraph=True, dynamic=False, mode=mode)
        self.load_generators()

    def _build_optimizer(self) -> torch.optim.Optimizer:
        """Build one optimiser, with a parameter group for each run of members of equal settings."""
        group_weights = [nn.Parameter(self.stack.weights.detach()[group]) for group in self.groups]
        first, *others = (
            build_optimizer([weights], self.members[group.start].settings)
            for weights, group in zip(group_weights, self.groups, strict=True)
        )
        for other in others:
            first.add_param_group(other.param_groups[0])
            first.state.update(other.state)
        return first

    def load_generators(self) -> None:
        """Set each member's dropout generator from that member's random state."""
        for member, generator in zip(self.members, self.generators, strict=True):
            generator.set_state(member.random[member.device.type])

    def store_generators(self) -> None:
        """Write each dropout generator's state back into its member's random state."""
        for member, generator in zip(self.members, self.generators, strict=True):
            member.random[member.device.type] = generator.get_state()

    def masks(self) -> dict[str, Tensor]:
        """Draw the dropout masks, each [member, ...], in the order that a member would alone."""
        masks = {}
        for name, (dropout, shape) in self.dropouts.items():
            uniform = torch.empty(len(self.members), *shape, device=self.loss_sum.device)
            for row, generator in zip(uniform, self.generators, strict=True):
                row.uniform_(generator=generator)
            masks[name] = dropout.mask_from(uniform)
        return masks

    def check_agreement(self, step: int) -> None:
        """Raise `NotPackable` unless the stacked step matches each member's own step."""
        self.store_generators()
        self.agreement.check(self.batches(step), self.masks())
        self.load_generators()

    def training_step(self, step: int) -> Tensor:
        """Return the sum of the members' losses. The "batch" is the number of updates so far."""
        for parameters, group in zip(self.optimizer.param_groups, self.groups, strict=True):
            parameters["lr"] = learning_rate(step + 1, self.members[group.start].settings)
        stack = self.stack
        stack.weights.grad = None
        if self.graphed:  # the last step's losses and gradient may now be overwritten
            self.optimizer.zero_grad()
            torch.compiler.cudagraph_mark_step_begin()
        masks, batch = self.masks(), self.batches(step)
        if self.compiled and step < CHECKED_FIRST_STEPS:
            self.uncompiled_gradient = self._gradient_without_compiling(masks, batch)
        losses, logged = self.losses(stack.weights, stack.fixed | masks, batch)
        self.loss_sum += losses.detach()
        for name, values in logged.items():
            by_epoch = name in stack.steps[0].by_epoch
            self.logged[name] = self.logged[name] + values if by_epoch else values.clone()
        return losses.sum()

    def _gradient_without_compiling(self, masks: Batch, batch: Batch) -> Tensor:
        fixed = {name: tensor.clone() for name, tensor in self.stack.fixed.items()}
        copies = {name: tensor.clone() for name, tensor in batch.items()}  # a step may write to it
        losses, _ = self.stack.losses(self.stack.weights, {**fixed, **masks}, copies)
        return torch.autograd.grad(losses.sum(), self.stack.weights)[0]

    def on_before_optimizer_step(self, optimizer: object) -> None:
        """Clip each member's gradient by its own norm, and hand each group its rows."""
        gradient, clip = self.stack.weights.grad, self.members[0].settings.clip
        assert gradient is not None
        if self.uncompiled_gradient is not None:
            sizes = dict(zip(self.stack.shapes, self.stack.sizes, strict=True))
            expected, self.uncompiled_gradient = self.uncompiled_gradient, None
            check_compiled_gradients(gradient, expected, sizes, self.members[0].settings)
        if clip is not None:
            # Not vector_norm, whose running sum loses three digits over a million weights on CPU.
            sums = [
                chunk.square().sum(dim=1, keepdim=True)
                for chunk in gradient.split(NORM_CHUNK, dim=1)
            ]
            norm = functools.reduce(torch.add, sums).sqrt()
            gradient.mul_((clip / (norm + 1e-6)).clamp(max=1))
        for parameters, group in zip(self.optimizer.param_groups, self.groups, strict=True):
            parameters["params"][0].grad = gradient[group]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimizer

    def logged_row(self, index: int, step: int) -> Row:
        """Return the values that member `index` last logged.

        A sampler's batches are all one epoch, so means over the epoch appear only at the last step.
        """
        by_epoch, row = self.stack.steps[0].by_epoch, {}
        for name, values in self.logged.items():
            if name not in by_epoch:
                row[name] = values[index].item()
            elif step == self.members[index].settings.max_steps:
                row[by_epoch[name]] = values[index].item() / step
        return row

    def member_state(self, index: int) -> dict[str, Any]:
        """Copy one member's tensors and optimiser state, for its checkpoint."""
        weights, group = self._group_of(index)
        moments = {
            key: value[index - group.start] if value.shape == weights.shape else value
            for key, value in self.optimizer.state[weights].items()
        }
        tensors = {name: stacked[index] for name, stacked in self._stacked_tensors().items()}
        return {"own": _copy_to_cpu(tensors), "optimizer": _copy_to_cpu(moments)}

    def restore(self, states: Sequence[Mapping[str, Any]]) -> None:
        """Load what `member_state` returned, given for each member in order."""
        for name, stacked in self._stacked_tensors().items():
            stacked.copy_(torch.stack([state["own"][name] for state in states]))
        optimizer = self.optimizer.state_dict()
        for number, group in enumerate(self.groups):
            moments = [state["optimizer"] for state in states[group]]
            optimizer["state"][number] = {
                key: torch.stack([member_moments[key] for member_moments in moments])
                if value.ndim
                else value
                for key, value in moments[0].items()
            }
        self.optimizer.load_state_dict(optimizer)

    def _stacked_tensors(self) -> dict[str, Tensor]:
        logged = {f"logged/{name}": values for name, values in self.logged.items()}
        trained = {"weights": self.stack.weights.detach(), "loss_sum": self.loss_sum}
        return trained | self.stack.fixed | logged

    def _group_of(self, index: int) -> tuple[Tensor, slice]:
        """Return the weights of the parameter group that holds member `index`, and its members."""
        number = next(n for n, group in enumerate(self.groups) if index < group.stop)
        return self.optimizer.param_groups[number]["params"][0], self.groups[number]


def _copy_to_cpu(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copy even on the CPU, since saving a view of one row would save the whole matrix."""
    return {name: tensor.to("cpu", copy=True) for name, tensor in tensors.items()}
