"""How facts, lessons and their placebos are written.

                    prompt                           answer
fact                |g(a,b)=                         y
nested lesson       |f(g(a,b),c)=                    z
atomic placebo      )f,b(|g(c,a)=                    z
worked trace        |f(g(a,b),c)=                    g(a,b)=y;f(y,c)=z
unchained placebo   |f(g(a,b)pq)=                    g(a,b)=y;f(p,q)=z
fact, first slot    _____________g(a,b)=             y
fact, second slot   ______________________g(a,b)=    y
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from transfer_placebo.worlds import Domain, Fact, Nested

PUNCTUATION = "|(),="
BLANK, THEN = "_", ";"
SLOTS = (13, 22)  # where each fact of a trace starts


class Row(NamedTuple):
    prompt: str
    answer: str


def _written(fact: Fact) -> str:
    return f"{fact.operator}({fact.left},{fact.right})"


def _prompt(expression: Nested, between: str = ",") -> str:
    _, left, right = expression.outer_fact(_written(expression.inner))
    return f"|{expression.outer}({left}{between}{right})="


def _trace(domain: Domain, *facts: Fact) -> str:
    return THEN.join(f"{_written(fact)}={domain.table[fact]}" for fact in facts)


def facts(domain: Domain, traced: bool) -> list[Row]:
    starts = [BLANK * slot for slot in SLOTS] if traced else ["|"]
    return [
        Row(f"{start}{_written(f)}=", value)
        for start in starts
        for f, value in domain.table.items()
    ]


def nested(domain: Domain, expression: Nested, traced: bool) -> Row:
    if not traced:
        return Row(_prompt(expression), domain.value(expression))
    outer = expression.outer_fact(domain.table[expression.inner])
    return Row(_prompt(expression), _trace(domain, expression.inner, outer))


def atomic_placebo(domain: Domain, expression: Nested, rng: np.random.Generator) -> Row:
    """A true one-step fact of the same characters, with those left over where they cannot parse."""
    shortcuts = domain.shortcuts(expression)
    fact = shortcuts[rng.integers(len(shortcuts))]
    symbols = (expression.outer, *expression.inner, expression.other)
    operator, value = sorted(Counter(symbols) - Counter(fact), key=domain.values.__contains__)
    return Row(f"){operator},{value}(|{_written(fact)}=", domain.table[fact])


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
