"""The four operations as inference rules, written apart from the generator that they check."""

import torch
from torch import Tensor

from common.fit import Architecture, Atom, Layout, Rule, SymbolicOracle
from opm.task.notation import RELATION_OF_WORD, STORED_RELATIONS, VOCABULARY
from opm.task.terms import Operation, Relation

BEFORE, SAME, LINK, DIRECT_IN, NESTED_IN, WITHIN = Relation
RULES = [
    *(
        Rule(Operation.LOOKUP, (Atom(r, "a", "b"),), Atom(r, "a", "b"))
        for r in (BEFORE, SAME, LINK, NESTED_IN)
    ),
    Rule(Operation.LOOKUP, (Atom(DIRECT_IN, "x", "c"),), Atom(WITHIN, "x", "c")),
    *(Rule(Operation.REVERSE, (Atom(r, "a", "b"),), Atom(r, "b", "a")) for r in (SAME, LINK)),
    *(
        Rule(Operation.CHAIN, (Atom(r, "a", "b"), Atom(r, "b", "c")), Atom(r, "a", "c"))
        for r in (BEFORE, SAME)
    ),
    Rule(
        Operation.LIFT,
        (Atom(DIRECT_IN, "x", "c"), Atom(NESTED_IN, "c", "p")),
        Atom(WITHIN, "x", "p"),
    ),
]
_RELATION_OF_TOKEN = torch.tensor([RELATION_OF_WORD.get(token, -1) for token in VOCABULARY])


def read_relation(tokens: Tensor) -> Tensor:
    """Read the relation [statement] from tokens [statement, position], in any form."""
    words = _RELATION_OF_TOKEN.to(tokens.device)[tokens]  # [statement, position]
    relation = words.amax(dim=1)
    in_test_form = (tokens[:, 1] == VOCABULARY["["]) & (words[:, 2] >= 0)
    return torch.where(in_test_form, (relation - 1) % STORED_RELATIONS, relation)


class Oracle(SymbolicOracle):
    def __init__(
        self, size: Architecture | None = None, layout: Layout = (), seed: int = 0
    ) -> None:
        super().__init__(RULES, read_relation)
