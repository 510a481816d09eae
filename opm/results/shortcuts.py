"""What programs that skip part of the task score on it.

A shortcut is told the operation. It has several versions, and takes for each operation the one that
scores best on the very examples that score it. Both favour the shortcut. Without the oracle, it
answers true if any of the listed facts, or any two, satisfy it.
"""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from opm.task.notation import QUERY_TOKENS, read_statements, tokenise
from opm.task.terms import OBJECT_IDS
from opm.task.worlds import Bools, Ints

DESCRIPTIONS = {
    "one_comparison": "compares one pair of entities",
    "entities_alone": "compares all the entities, and reads no relation",
    "skips_a_link": "checks the relations, and all entities but one pair",
    "ignores_order": "checks everything but the order of two entities of one type",
}


def shortcuts_correct(examples: pd.DataFrame, unaided: bool) -> pd.DataFrame:
    """Whether each shortcut (column) answers each labelled example (row) correctly."""
    by_operation = []
    for _, rows in examples.groupby("operation", observed=True):
        label, correct = rows["label"].to_numpy(bool), {}
        for name, versions in _accepted(rows, unaided):
            correct[name] = max((each.any(axis=1) == label for each in versions), key=np.sum)
        by_operation.append(pd.DataFrame(correct, rows.index))
    return pd.concat(by_operation).loc[examples.index]


def _accepted(rows: pd.DataFrame, unaided: bool) -> Iterator[tuple[str, Iterable[Bools]]]:
    """For each shortcut, the candidates [example, candidate] that each of its versions accepts.

    The rows have one operation, whose rule is read off their true examples.
    """
    texts = [rows["query"], *(rows[name] for name in rows.filter(regex=r"^fact_\d+$"))]
    query, *facts = (read_statements(tokenise(text, QUERY_TOKENS)) for text in texts)
    names = np.stack([fact.names for fact in facts], axis=1)  # [example, fact, 2]
    relations = np.stack([fact.relation for fact in facts], axis=1)
    steps, true = int(rows["steps"].iloc[0]), rows["label"].to_numpy(bool)
    selected = rows[["evidence_0", "evidence_1"]].to_numpy(np.int64)[:, None, :steps]
    every = np.array([[*itertools.permutations(range(len(facts)), steps)]])
    example, tried = np.arange(len(rows))[:, None, None], every if unaided else selected

    def mentions(read: Ints) -> list[Ints]:
        """Each entity [example, candidate] of the query and of the facts `read`, in turn."""
        in_facts = read.reshape(*read.shape[:2], -1)
        return [*query.names.T[..., None], *np.moveaxis(in_facts, 2, 0)]

    own = mentions(names[example, selected])
    places = itertools.combinations(range(len(own)), 2)
    links = [(i, j) for i, j in places if (own[i] == own[j])[true].all()]

    def linked(read: Ints) -> Bools:
        entities = mentions(read)
        return np.stack([entities[i] == entities[j] for i, j in links])

    needed = np.zeros((query.relation.max() + 1, 1, steps), np.int64)  # by the relation asked
    needed[query.relation[true]] = relations[example, selected][true]
    related = (relations[example, tried] == needed[query.relation]).all(axis=2)
    read = names[example, tried]  # [example, candidate, step, 2]
    holding = linked(read)
    yield "one_comparison", holding
    yield "entities_alone", [holding.all(0)]
    yield "skips_a_link", (np.delete(holding, i, 0).all(0) & related for i in range(len(links)))
    alike = np.equal(*np.moveaxis(read < OBJECT_IDS, 3, 0))[..., None]
    turns = np.array([*itertools.product((False, True), repeat=steps)])[..., None]
    turned = [linked(np.where(turn & alike, read[..., ::-1], read)).all(0) for turn in turns]
    yield "ignores_order", [np.any(turned, axis=0) & related]
