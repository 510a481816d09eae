"""True and false cases of each operation, drawn from worlds.

A true CHAIN reads BEFORE(a,b), then BEFORE(b,c), and asks BEFORE(a,c). Each false case is a true
one with one change: the query's endpoint, the query's order, or one of the facts that are read.
A case of the kind `relation` stays true here, and becomes false when its facts are written.
"""

from typing import NamedTuple

import numpy as np

from common.study import WithheldError
from opm.task.terms import STEPS, Kind, Operation, Relation
from opm.task.worlds import OBJECTS, RELATION_OF_FACT, Bools, Ints, Worlds

MAX_ROUNDS = 500


class Cases(NamedTuple):
    world: Ints  # [case]
    query: Ints  # [case, 2] entities
    read: Ints  # [case, 2] numbers of the selected facts; a one-step case repeats its only one
    support: Ints  # [case, 2] numbers of the facts that were selected before any change


def draw_cases(
    rng: np.random.Generator,
    worlds: Worlds,
    operation: Operation,
    relation: Relation,
    kind: Kind,
    count: int,
) -> Cases:
    """Draw `count` cases, trying other worlds where one has none, as when no two edges meet."""
    kept = []
    for _ in range(MAX_ROUNDS):
        world = rng.integers(len(worlds), size=count)
        cases, possible = _Proposal(rng, worlds, world, operation, relation).of_kind(kind)
        kept.append([column[possible] for column in cases])
        count -= int(possible.sum())
        if not count:
            return Cases(*map(np.concatenate, zip(*kept, strict=True)))
    raise WithheldError(
        f"{len(worlds)} worlds cannot supply a {kind} case of {operation.name}. "
        "Lower data.examples_per_world, or raise data.examples."
    )


class _Proposal:
    """A true case in each given world, and the ways to make it false."""

    def __init__(
        self,
        rng: np.random.Generator,
        worlds: Worlds,
        world: Ints,
        operation: Operation,
        relation: Relation,
    ) -> None:
        self.rng, self.worlds, self.world, self.relation = rng, worlds, world, relation
        self.rows = np.arange(len(world))
        self.facts = worlds.facts[world]  # [case, fact, 2]
        self.possible = np.ones(len(world), bool)  # false once a world has no choice to offer

        stored = Relation.DIRECT_IN if relation is Relation.WITHIN else relation
        # [case, fact]: the facts that may be read first, and those that may be read second.
        self.firsts = self._facts_of(stored)
        self.seconds = self._facts_of(Relation.NESTED_IN if operation is Operation.LIFT else stored)
        starts, ends = self.facts[..., 0], self.facts[..., 1]
        if STEPS[operation] == 1:
            self.first = self.second = self._one_of(self.firsts)
        else:
            continues = np.zeros_like(worlds.exists[world])  # [case, entity]
            continues[np.nonzero(self.seconds)[0], starts[self.seconds]] = True
            self.first = self._one_of(self.firsts & np.take_along_axis(continues, ends, axis=1))
            self.second = self._one_of(self.seconds & (starts == ends[self.rows, self.first, None]))
        query = np.stack([starts[self.rows, self.first], ends[self.rows, self.second]], axis=1)
        self.query = query[:, ::-1] if operation is Operation.REVERSE else query

    def of_kind(self, kind: Kind) -> tuple[Cases, Bools]:
        """Return the cases after that kind of change, and which of them could be made."""
        query, first, second = self.query, self.first, self.second
        if kind is Kind.ENDPOINT:
            query = np.stack([query[:, 0], self._false_endpoint()], axis=1)
        elif kind is Kind.ORDER:
            query = query[:, ::-1]
        elif kind is Kind.MISMATCH:
            first = second = self._one_of(self.firsts & self._other_than(first))
        elif kind is Kind.MIDDLE:
            second = self._false_middle()
        read, support = np.stack([first, second], 1), np.stack([self.first, self.second], 1)
        return Cases(self.world, query, read, support), self.possible

    def _false_endpoint(self) -> Ints:
        entity = np.arange(self.worlds.exists.shape[1])
        subject, endpoint = self.query[:, :1], self.query[:, 1:]
        of_type = self.worlds.exists[self.world] & ((entity < OBJECTS) == (endpoint < OBJECTS))
        true = self.worlds.true[self.relation][self.world, subject[:, 0]]
        return self._one_of(of_type & ~true & (entity != subject) & (entity != endpoint))

    def _false_middle(self) -> Ints:
        detached = self.facts[..., 0] != self.facts[self.rows, self.first, 1:]
        # A fact that states the query itself would entail it without any chain.
        is_query = (self.facts == self.query[:, None]).all(axis=2)
        return self._one_of(self.seconds & detached & ~is_query & self._other_than(self.first))

    def _facts_of(self, relation: Relation) -> Bools:
        return self.worlds.stored[self.world] & (relation == RELATION_OF_FACT)

    def _other_than(self, fact: Ints) -> Bools:
        return np.arange(len(RELATION_OF_FACT)) != fact[:, None]

    def _one_of(self, allowed: Bools) -> Ints:
        """Draw an allowed column for each case. A case that has none becomes impossible."""
        self.possible &= allowed.any(axis=1)
        keys = self.rng.random(allowed.shape, dtype=np.float32) + 2 * allowed
        return keys.argmax(axis=1)
