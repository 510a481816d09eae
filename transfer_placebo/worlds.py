"""A world: a new target operation on four values, and source domains of arithmetic modulo 5.

Every operator and value has a one-character name of its own, drawn for the world.
"""

import itertools
import operator
import string
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from common.study import stream
from transfer_placebo.recipe import TARGET_LESSONS

TARGET_VALUES, MODULUS = 4, 5
ARITHMETIC = (operator.add, operator.sub, operator.mul)
# ASCII names the target and the first seven source domains; Greek and Cyrillic name any more.
PLAIN_NAMES = string.ascii_letters + string.digits
MORE_NAMES = "".join(map(chr, [*range(0x3B1, 0x3CA), *range(0x410, 0x450)]))


class Fact(NamedTuple):
    operator: str
    left: str
    right: str


class Nested(NamedTuple):
    """`outer(inner, other)` if `inner_first`, else `outer(other, inner)`."""

    outer: str
    inner: Fact
    other: str
    inner_first: bool

    def outer_fact(self, inner_value: str) -> Fact:
        operands = (inner_value, self.other) if self.inner_first else (self.other, inner_value)
        return Fact(self.outer, *operands)


@dataclass(frozen=True)
class Domain:
    """Some operators on some values, one character each, and the result of every fact."""

    operators: str
    values: str
    table: Mapping[Fact, str]

    def value(self, expression: Nested) -> str:
        return self.table[expression.outer_fact(self.table[expression.inner])]

    def expression(self, number: int) -> Nested:
        """The expression of depth two with this number, which is below `expression_count`."""
        number, inner_first = divmod(number, 2)
        number, other = divmod(number, len(self.values))
        outer, inner = divmod(number, len(self.table))
        return Nested(
            self.operators[outer], [*self.table][inner], self.values[other], bool(inner_first)
        )

    @property
    def expression_count(self) -> int:
        return 2 * len(self.operators) * len(self.table) * len(self.values)

    def placebo_facts(self, expression: Nested) -> list[Fact]:
        """The true facts, made of the expression's own symbols, that have its answer."""
        operands = (expression.inner.left, expression.inner.right, expression.other)
        facts = {
            Fact(name, *pair)
            for name in (expression.outer, expression.inner.operator)
            for pair in itertools.permutations(operands, 2)
        }
        answer = self.value(expression)
        return sorted(fact for fact in facts if self.table[fact] == answer)


@dataclass(frozen=True)
class World:
    target: Domain
    sources: tuple[Domain, ...]

    @property
    def names(self) -> str:
        return "".join(domain.operators + domain.values for domain in (self.target, *self.sources))


def draw_world(seed: int, world: int, domains: int) -> World:
    """Draw one world. Asking for more `domains` leaves its target and first sources unchanged."""
    rng = stream(seed, "world", world)
    names = iter(
        [*rng.permutation([*PLAIN_NAMES]).tolist(), *rng.permutation([*MORE_NAMES]).tolist()]
    )

    def take(count: int) -> str:
        return "".join(itertools.islice(names, count))

    target = _draw_target(rng, take(1), take(TARGET_VALUES))
    return World(
        target, tuple(_source(take(len(ARITHMETIC)), take(MODULUS)) for _ in range(domains))
    )


def _source(operators: str, values: str) -> Domain:
    table = {
        Fact(name, values[a], values[b]): values[apply(a, b) % MODULUS]
        for name, apply in zip(operators, ARITHMETIC, strict=True)
        for a, b in itertools.product(range(MODULUS), repeat=2)
    }
    return Domain(operators, values, table)


def _draw_target(rng: np.random.Generator, name: str, values: str) -> Domain:
    """Draw an operation that is neither commutative nor associative.

    Each value is the result of four facts, so that no one answer is a good guess.
    """
    while True:
        grid = rng.permutation(TARGET_VALUES**2).reshape(TARGET_VALUES, -1) % TARGET_VALUES
        commutative = (grid == grid.T).all()
        associative = (grid[grid] == grid[:, grid]).all()
        table = {Fact(name, values[a], values[b]): values[z] for (a, b), z in np.ndenumerate(grid)}
        target = Domain(name, values, table)
        teachable = sum(
            bool(target.placebo_facts(target.expression(n))) for n in range(target.expression_count)
        )
        if not commutative and not associative and teachable >= TARGET_LESSONS:
            return target
