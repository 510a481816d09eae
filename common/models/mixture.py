"""Mixtures of experts: a learned top-1 router sends the state and both facts to one transition."""

import statistics

import torch
from torch import Tensor, nn

from common.models.initialisation import initialise
from common.models.linear import Linear, is_eager_on_cpu
from common.models.primitive import Layout, PrimitiveNetwork, Transition
from common.training.fit import Batch

BALANCE = 0.01  # the weight of the loss that spreads examples over the experts


class Mixture(PrimitiveNetwork):
    """The router is not told the operation, though a one-step example's second evidence is zero."""

    def build_transitions(self, seed: int) -> list[Transition]:
        size, width = self.size, self.size.width
        self.router = Linear(3 * width, size.modules)
        initialise(self.router, size.deviation, seed, prefix="router")
        # One pass here takes as many multiplications as the shared model's steps do on average.
        shared = statistics.fmean(size.steps) * (3 * size.hidden + 2 * width)
        hidden = max(1, round((shared - 3 * width - 3 * size.modules) / 4))
        experts = [Transition(width, 2 * width, hidden) for _ in range(size.modules)]
        for number, expert in enumerate(experts):
            initialise(expert, size.deviation, seed, prefix=f"expert{number}")
        return experts

    def routing(self, inputs: Tensor, operation: Tensor) -> Tensor:
        scores: Tensor = self.router(inputs)
        return scores

    def forward(self, batch: Batch, layout: Layout) -> Tensor:
        return self._forward_with_routing(batch, layout)[0]

    def training_loss(self, batch: Batch, layout: Layout) -> Tensor:
        logits, probs, chosen = self._forward_with_routing(batch, layout)
        weight = batch["weight"] if "weight" in batch else torch.ones_like(probs[:, 0])
        weight = weight[:, None] / weight.sum()
        balance = self.size.modules * ((weight * probs).sum(0) * (weight * chosen).sum(0)).sum()
        return self.loss(logits, batch) + BALANCE * balance

    def _forward_with_routing(self, batch: Batch, layout: Layout) -> tuple[Tensor, Tensor, Tensor]:
        """Return the logits, and the router's probabilities and choices, each [row, expert]."""
        state = self.initial_state(batch)
        zeros = torch.zeros_like(state).split([rows.size for rows in layout])
        by_step = [*self.evidence(batch, layout), {}][:2]
        evidence = torch.cat(
            [torch.cat([step.get(i, zero) for i, zero in enumerate(zeros)]) for step in by_step], 1
        )
        probs = self.routing(torch.cat([state, evidence], 1), batch["operation"]).float().softmax(1)
        top_prob, expert = probs.max(1, keepdim=True)
        chosen = expert == torch.arange(self.size.modules, device=expert.device)
        # Scaling by the router's probability is what gives the router a gradient.
        updated = state + top_prob * (self._apply_experts(state, evidence, chosen) - state)
        return self.head(updated), probs, chosen

    def _apply_experts(self, state: Tensor, evidence: Tensor, chosen: Tensor) -> Tensor:
        if not is_eager_on_cpu(state):  # no shape may depend on the data, so every expert runs
            outputs = torch.stack([expert(state, evidence) for expert in self.transitions], dim=1)
            return (outputs * chosen[..., None]).sum(1)
        rows = [mask.nonzero()[:, 0] for mask in chosen.T]
        updated = [
            e(state[index], evidence[index])
            for e, index in zip(self.transitions, rows, strict=True)
        ]
        return torch.cat(updated)[torch.cat(rows).argsort()]


class ToldMixture(Mixture):
    """A mixture whose router, and nothing else, is given the operation."""

    def build_transitions(self, seed: int) -> list[Transition]:
        self.operations = nn.Embedding(len(self.size.steps), self.size.modules)
        initialise(self.operations, 1.0, seed, prefix="operations")
        return super().build_transitions(seed)

    def routing(self, inputs: Tensor, operation: Tensor) -> Tensor:
        return super().routing(inputs, operation) + self.operations(operation)
