"""Four ways to share transitions between domains and operations."""

import torch
from torch import Tensor, nn

from common.models.initialisation import initialise
from common.models.primitive import PrimitiveNetwork, Transition
from common.seeds import stream


def bank(network: PrimitiveNetwork, seed: int, name: str) -> list[Transition]:
    """Build a set of transitions, in an order that the seed permutes.

    The first ones serve the operations. The rest are sentinels, which never run.
    """
    order = stream(seed, "modules").permutation(network.size.modules)
    return [network.transition(seed, f"{name}/{module}") for module in order]


class SharedModules(PrimitiveNetwork):
    """One module for each operation, in all domains."""

    modular = True

    def build_transitions(self, seed: int) -> list[Transition]:
        return bank(self, seed, "shared")

    def route(self, domain: int, operation: int) -> int:
        return operation


class UntiedModules(PrimitiveNetwork):
    """A set of modules for each domain, initialised independently."""

    def build_transitions(self, seed: int) -> list[Transition]:
        return [m for domain in range(self.size.domains) for m in bank(self, seed, f"set{domain}")]

    def route(self, domain: int, operation: int) -> int:
        return domain * self.size.modules + operation


class ClonedModules(UntiedModules):
    """As untied, but each set starts as a copy of the shared model's."""

    def build_transitions(self, seed: int) -> list[Transition]:
        return [m for _ in range(self.size.domains) for m in bank(self, seed, "shared")]


class DomainGeneralist(PrimitiveNetwork):
    """One transition for each domain, told the operation by an embedding that all domains share."""

    def build_transitions(self, seed: int) -> list[Transition]:
        size = self.size
        self.operations = nn.Embedding(len(size.steps), size.operation_width)
        initialise(self.operations, size.deviation, seed, prefix="operations")
        return [
            self.transition(seed, f"domain{domain}", extra_inputs=size.operation_width)
            for domain in range(size.domains)
        ]

    def route(self, domain: int, operation: int) -> int:
        return domain

    def transition_input(self, evidence: Tensor, operation: int) -> Tensor:
        embedding = self.operations.weight[operation].expand(len(evidence), -1)
        return torch.cat([evidence, embedding], dim=1)
