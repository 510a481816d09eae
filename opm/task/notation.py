"""How each domain writes facts and queries, and how that text becomes tokens.

             form 0            form 1             form 2 (tests only)    query
    SET      member(e01,s02)   (e01,s02):member   [subset,e01,s02]       ask:within(e01,s02)
    SCENE    o01 @ r02         [o01,@,r02]        [^,o01,r02]            ? WITHIN o01 r02
    PROGRAM  has(c02,v01)      (c02,v01):has      [wraps,c02,v01]        assert? within(v01,c02)

Form 2 misleads on purpose: it writes each relation with the word of the next one.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from opm.task.terms import CONTAINER_IDS, CONTAINMENT, OBJECT_IDS, Domain, Relation
from opm.task.worlds import Ints

TEST_FORM, QUERY_FORM = 2, 3
STORED_RELATIONS = 5
NAMES = OBJECT_IDS + CONTAINER_IDS


@dataclass(frozen=True)
class Notation:
    letters: str  # the first letter of an object's name, then that of a container's
    words: tuple[str, ...]  # for each `Relation`
    forms: tuple[str, str, str, str]
    container_first: bool = False
    query_words: tuple[str, ...] | None = None

    def name(self, number: int) -> str:
        kind, index = divmod(number, OBJECT_IDS)
        return f"{self.letters[kind]}{index:02d}"

    def word(self, form: int, relation: int) -> str:
        if form == TEST_FORM:
            return self.words[(relation + 1) % STORED_RELATIONS]
        return ((form == QUERY_FORM and self.query_words) or self.words)[relation]

    def write(self, form: int, relation: int, first: int, second: int) -> str:
        if self.container_first and relation in CONTAINMENT:
            first, second = second, first
        word = self.word(form, relation)
        return self.forms[form].format(w=word, a=self.name(first), b=self.name(second))


NOTATIONS = {
    Domain.SET: Notation(
        "es",
        ("precedes", "equals", "pairs", "member", "subset", "within"),
        ("{w}({a},{b})", "({a},{b}):{w}", "[{w},{a},{b}]", "ask:{w}({a},{b})"),
    ),
    Domain.SCENE: Notation(
        "or",
        ("<", "=", "~", "@", "^"),
        ("{a} {w} {b}", "[{a},{w},{b}]", "[{w},{a},{b}]", "? {w} {a} {b}"),
        query_words=("BEFORE", "SAME", "LINK", "@", "^", "WITHIN"),
    ),
    Domain.PROGRAM: Notation(
        "vc",
        ("earlier", "alias", "linked", "has", "wraps", "within"),
        ("{w}({a},{b})", "({a},{b}):{w}", "[{w},{a},{b}]", "assert? {w}({a},{b})"),
        container_first=True,
    ),
}

ASKED = (Relation.BEFORE, Relation.SAME, Relation.LINK, Relation.WITHIN)
RELATION_OF_WORD = {
    notation.word(form, relation): Relation(relation)
    for notation in NOTATIONS.values()
    for form, relations in ((0, range(STORED_RELATIONS)), (QUERY_FORM, ASKED))
    for relation in relations
}
PADDING, MARKER = "<pad>", "<marker>"
VOCABULARY = {
    token: index
    for index, token in enumerate(
        [PADDING, MARKER, "ask", "assert?", *"()[],:?", *RELATION_OF_WORD]
        + [notation.name(number) for notation in NOTATIONS.values() for number in range(NAMES)]
    )
}
FACT_TOKENS, QUERY_TOKENS = 8, 9  # the longest of each, with its marker
_TOKEN = re.compile(r"assert\?|\w+|\S")
_NAMED = {each.name(n): (domain, n) for domain, each in NOTATIONS.items() for n in range(NAMES)}
_DOMAIN, _NUMBER = np.array([_NAMED.get(token, (-1, -1)) for token in VOCABULARY]).T
_RELATION = np.array([RELATION_OF_WORD.get(token, -1) for token in VOCABULARY])
_CONTAINER_FIRST = np.array([NOTATIONS[domain].container_first for domain in Domain])


class Statements(NamedTuple):
    domain: Ints  # [statement]
    relation: Ints  # [statement]
    names: Ints  # [statement, 2], in logical order


def render(domain: Ints, form: Ints | int, relation: Ints, names: Ints) -> pd.Categorical:
    """The text of each statement, from its entities' `names` [statement, 2] in logical order."""
    sizes = (len(Domain), QUERY_FORM + 1, len(Relation), NAMES, NAMES)
    codes, distinct = pd.factorize(np.ravel_multi_index((domain, form, relation, *names.T), sizes))
    statements = np.stack(np.unravel_index(distinct, sizes), axis=1).tolist()
    texts = [NOTATIONS[domain].write(*statement) for domain, *statement in statements]
    return pd.Categorical.from_codes(codes, pd.Index(texts))


def tokenise(texts: pd.Series, length: int) -> Ints:
    """Token ids [statement, length]: the marker, the statement, then padding."""
    codes, distinct = pd.factorize(texts)
    table = np.full((len(distinct), length), VOCABULARY[PADDING])
    for row, text in zip(table, distinct.tolist(), strict=True):
        tokens = [VOCABULARY[token] for token in (MARKER, *_TOKEN.findall(text))]
        row[: len(tokens)] = tokens
    return table[codes]


def read_statements(tokens: Ints) -> Statements:
    """What the tokens [statement, position] say, in any form."""
    words, numbers = _RELATION[tokens], _NUMBER[tokens]
    domain, relation = _DOMAIN[tokens].max(axis=1), words.max(axis=1)
    in_test_form = (tokens[:, 1] == VOCABULARY["["]) & (words[:, 2] >= 0)
    relation = np.where(in_test_form, (relation - 1) % STORED_RELATIONS, relation)
    names = numbers[numbers >= 0].reshape(-1, 2)
    turned = _CONTAINER_FIRST[domain] & np.isin(relation, CONTAINMENT)
    return Statements(domain, relation, np.where(turned[:, None], names[:, ::-1], names))
