"""Four ways to share transitions between domains and operations."""

import torch
from torch import Tensor, nn

from common.models.initialisation import initialise
from common.models.primitive import PrimitiveNetwork, Transition
from common.seeds import stream


def bank(network: PrimitiveNetwork, seed: int, name: str) -> list[Transition]:
    """A set of modules in the order of the seed's permutation.

    The first go to the operations. The rest are sentinels, which never run.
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
        told = self.operations.weight[operation].expand(len(evidence), -1)
        return torch.cat([evidence, told], dim=1)
