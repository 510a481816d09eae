"""The shared model with one thing changed: what it computes, or what it may read."""

from torch import Tensor, stack

from common.models.primitive import Architecture, Layout
from common.models.sharing import SharedModules


class DenseExecution(SharedModules):
    """Runs every module and keeps the selected one's result: the same logits, at a higher cost."""

    def apply_transition(self, module: int, state: Tensor, evidence: Tensor) -> Tensor:
        return stack([transition(state, evidence) for transition in self.transitions])[module]


class BindingsOnly(SharedModules):
    """Both encoders are removed, so it sees the entity ids and no notation."""

    def __init__(self, size: Architecture, layout: Layout = (), seed: int = 0) -> None:
        super().__init__(size, layout, seed)
        del self.tokens, self.fact_encoder, self.query_encoder

    def encode(self, encoder: str, statements: Tensor) -> Tensor:
        return self.domains.weight.new_zeros(len(statements), self.size.width)
