"""How facts, lessons and their placebos are written.

                    prompt                           answer
fact                |g(a,b)=                         y
nested lesson       |f(g(a,b),c)=                    z
atomic placebo      )f,b(|g(c,a)=                    z
worked trace        |f(g(a,b),c)=                    g(a,b)=y;f(y,c)=z
unchained placebo   |f(g(a,b)pq)=                    g(a,b)=y;f(p,q)=z
fact, as step one   _____________g(a,b)=             y
fact, as step two   ______________________g(a,b)=    y

The last two rows teach a fact at the positions that the two steps of a trace have.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from transfer_placebo.recipe import Arm
from transfer_placebo.worlds import Domain, Fact, Nested

PUNCTUATION = "|(),="
BLANK, THEN = "_", ";"
FACT_STARTS = (13, 22)  # the positions at which the two steps of a trace start


class Row(NamedTuple):
    prompt: str
    answer: str


def _call(fact: Fact) -> str:
    return f"{fact.operator}({fact.left},{fact.right})"


def _prompt(expression: Nested, between: str = ",") -> str:
    _, left, right = expression.outer_fact(_call(expression.inner))
    return f"|{expression.outer}({left}{between}{right})="


def _trace(domain: Domain, *facts: Fact) -> str:
    return THEN.join(f"{_call(fact)}={domain.table[fact]}" for fact in facts)


def facts(domain: Domain, traced: bool) -> list[Row]:
    """Every one-step fact of the domain. For traced arms, each is written at both positions."""
    starts = [BLANK * position for position in FACT_STARTS] if traced else ["|"]
    return [
        Row(f"{start}{_call(fact)}=", value)
        for start in starts
        for fact, value in domain.table.items()
    ]


def nested(domain: Domain, expression: Nested, traced: bool) -> Row:
    """A nested expression, with either its value or its worked trace as the answer."""
    if not traced:
        return Row(_prompt(expression), domain.value(expression))
    outer = expression.outer_fact(domain.table[expression.inner])
    return Row(_prompt(expression), _trace(domain, expression.inner, outer))


def atomic_placebo(domain: Domain, expression: Nested, rng: np.random.Generator) -> Row:
    """A true one-step fact with the lesson's answer, written with the lesson's characters.

    The characters that the fact does not need stand before it, in an order that does not parse.
    """
    options = domain.placebo_facts(expression)
    fact = options[rng.integers(len(options))]
    symbols = (expression.outer, *expression.inner, expression.other)
    operator, value = sorted(Counter(symbols) - Counter(fact), key=domain.values.__contains__)
    return Row(f"){operator},{value}(|{_call(fact)}=", domain.table[fact])


def unchained_placebo(domain: Domain, expression: Nested, rng: np.random.Generator) -> Row:
    """Two facts with the trace's two results, where the second does not take the first's result.

    Each symbol is copied from the same place in the prompt as in the trace, but for the chained
    operand: that is given in the prompt, in place of the comma.
    """
    inner_value, answer = domain.table[expression.inner], domain.value(expression)
    options = [
        (given, unchained)
        for other in domain.values
        for given in domain.values.replace(inner_value, "")
        if domain.table[(unchained := expression._replace(other=other)).outer_fact(given)] == answer
    ]
    given, unchained = options[rng.integers(len(options))]
    return Row(
        _prompt(unchained, given), _trace(domain, expression.inner, unchained.outer_fact(given))
    )


def _direct_lesson(domain: Domain, expression: Nested, rng: np.random.Generator) -> Row:
    return nested(domain, expression, traced=False)


def _traced_lesson(domain: Domain, expression: Nested, rng: np.random.Generator) -> Row:
    return nested(domain, expression, traced=True)


# How each arm turns a nested expression into a training row.
WRITERS: dict[Arm, Callable[[Domain, Nested, np.random.Generator], Row] | None] = {
    Arm.SOURCE_STRUCTURE: _direct_lesson,
    Arm.ATOMIC_PLACEBO: atomic_placebo,
    Arm.TARGET_STRUCTURE: _direct_lesson,
    Arm.TARGET_PLACEBO: atomic_placebo,
    Arm.WORKED_TRACES: _traced_lesson,
    Arm.UNCHAINED_PLACEBO: unchained_placebo,
    Arm.NO_LESSONS: None,
}
