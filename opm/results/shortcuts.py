"""What programs that skip part of the task score on it.

Each shortcut has several versions, and takes for each operation the one that scores best on the
very examples that score it. That favours the shortcut.
"""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from opm.task.examples import FACT_ID_COLUMNS, NO_FACT
from opm.task.notation import QUERY_TOKENS, read_statements, tokenise
from opm.task.terms import Kind
from opm.task.worlds import Bools

DESCRIPTIONS = {
    "one_comparison": "compares one pair of ids",
    "skips_a_link": "checks the relations, and all ids but one pair",
    "ids_alone": "checks all ids, and reads no text",
    "names_listed": "looks for the query's names among the facts",
    "names_joined": "looks for one or two facts, of any relation, from one name to the other",
}


def shortcuts_correct(examples: pd.DataFrame, unaided: bool) -> pd.DataFrame:
    """Whether each shortcut (column) answers each labelled example (row) correctly."""
    by_operation = []
    for _, rows in examples.groupby("operation", observed=True):
        label, correct = rows["label"].to_numpy(bool), {}
        for name, versions in (_from_text if unaided else _from_ids)(rows):
            correct[name] = max((answers == label for answers in versions), key=np.sum)
        by_operation.append(pd.DataFrame(correct, rows.index))
    return pd.concat(by_operation).loc[examples.index]


def _from_ids(rows: pd.DataFrame) -> Iterator[tuple[str, Iterable[Bools]]]:
    """An operation's links are the pairs of ids that are equal in all its true examples."""
    ids = rows[["query_a", "query_b", *FACT_ID_COLUMNS]].to_numpy().T
    equal = (a == b for a, b in itertools.combinations(ids[ids[:, 0] != NO_FACT], 2))
    links = np.stack([same for same in equal if same[rows["label"] == 1].all()])
    relations_hold = (rows["kind"] != Kind.RELATION).to_numpy()
    yield "one_comparison", links
    yield (
        "skips_a_link",
        (np.delete(links, i, 0).all(0) & relations_hold for i in range(len(links))),
    )
    yield "ids_alone", [links.all(0)]


def _from_text(rows: pd.DataFrame) -> Iterator[tuple[str, Iterable[Bools]]]:
    texts = [rows["query"], *(rows[name] for name in rows.filter(regex=r"^fact_\d+$"))]
    query, *facts = (read_statements(tokenise(text, QUERY_TOKENS)).names for text in texts)
    starts, ends = np.stack(facts, axis=2).swapaxes(0, 1)  # each [example, fact]
    first, second = query[:, :1], query[:, 1:]
    as_asked, reversed_ = (starts == first, ends == second), (starts == second, ends == first)
    yield "names_listed", (a.any(1) & b.any(1) for a, b in (as_asked, reversed_))
    meet = ends[:, :, None] == starts[:, None]  # [example, first fact, second fact]
    chained = (as_asked[0][:, :, None] & meet & as_asked[1][:, None]).any(axis=(1, 2))
    yield "names_joined", [chained, *((a & b).any(1) for a, b in (as_asked, reversed_))]
