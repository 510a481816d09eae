"""A model without weights that applies inference rules to a primitive network's inputs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from lightning import LightningModule
from torch import Tensor

from common.models.primitive import Layout
from common.training.fit import Batch


class Atom(NamedTuple):
    """A relation between two variables."""

    relation: int
    first: str
    second: str


class Rule(NamedTuple):
    operation: int
    premises: tuple[Atom, ...]
    conclusion: Atom


class SymbolicOracle(LightningModule):
    """`read` maps the tokens of statements [row, position] to their relations [row]."""

    def __init__(self, rules: Sequence[Rule], read: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.rules, self.read = rules, read

    def forward(self, batch: Batch, layout: Layout) -> Tensor:
        """Logits of false and true: [row, 2]."""
        query = (self.read(batch["query"]), batch["query_ids"])
        facts = [
            (self.read(tokens), ids)
            for tokens, ids in zip(
                batch["facts"].unbind(1), batch["fact_ids"].unbind(1), strict=True
            )
        ]
        entailed = torch.zeros_like(batch["operation"], dtype=torch.bool)
        for rule in self.rules:
            holds = batch["operation"] == rule.operation
            bindings: dict[str, Tensor] = {}
            atoms = (rule.conclusion, *rule.premises)
            for atom, (relation, ids) in zip(atoms, (query, *facts), strict=False):
                holds &= relation == atom.relation
                for variable, entity in zip((atom.first, atom.second), ids.unbind(1), strict=True):
                    holds &= bindings.setdefault(variable, entity) == entity
            entailed |= holds
        return torch.stack([~entailed, entailed], dim=1).float()
