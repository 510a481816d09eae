"""Writing the same statements in another domain's notation, as tokens.

member(e01,s02)  →  o01 @ r02  →  has(c02,v01)
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from common.fit import Batch
from opm.notation import (
    NAMES,
    NOTATIONS,
    QUERY_FORM,
    QUERY_TOKENS,
    RELATION_OF_WORD,
    VOCABULARY,
    render,
    tokenise,
)
from opm.task import CELLS, Domain, Operation, Relation
from opm.worlds import Ints

_NUMBER_OF_NAME = {own.name(n): n for own in NOTATIONS.values() for n in range(NAMES)}
_RELATION = np.array([RELATION_OF_WORD.get(token, -1) for token in VOCABULARY])
_NUMBER = np.array([_NUMBER_OF_NAME.get(token, -1) for token in VOCABULARY])
_CONTAINER_FIRST = np.array([NOTATIONS[domain].container_first for domain in Domain])


def translated(statements: Tensor, source: Ints, target: Ints) -> Tensor:
    """[statement, position], for queries and for facts in the two trained forms."""
    tokens = statements.numpy()
    relation, numbers = _RELATION[tokens].max(axis=1), _NUMBER[tokens]
    names = numbers[numbers >= 0].reshape(-1, 2)
    containment = np.isin(relation, (Relation.DIRECT_IN, Relation.NESTED_IN))
    names = np.where((_CONTAINER_FIRST[source] & containment)[:, None], names[:, ::-1], names)
    bracketed = np.isin(tokens[:, 1], (VOCABULARY["("], VOCABULARY["["])).astype(np.int64)
    form = QUERY_FORM if tokens.shape[1] == QUERY_TOKENS else bracketed
    texts = pd.Series(render(target, form, relation, names))
    return torch.from_numpy(tokenise(texts, tokens.shape[1]))


def other_domains(rows: Batch, withheld: Collection[str], rng: np.random.Generator) -> Ints:
    """For each row, another domain that is trained on its operation; its own if there is none."""
    observed = np.array([cell not in withheld for cell in CELLS]).reshape(
        len(Domain), len(Operation)
    )
    allowed = observed[:, rows["operation"].numpy()].T  # [row, domain]
    other = np.arange(len(Domain)) != rows["domain"].numpy()[:, None]
    chosen: Ints = (rng.random(allowed.shape) + 4 * allowed + 2 * other).argmax(axis=1)
    return chosen


def interchanged(
    rows: Batch, share: float, withheld: Collection[str], rng: np.random.Generator
) -> Batch:
    """Each fact is, with chance `share`, written in another domain that has the row's operation.

    A state from one domain must then work with evidence from another. No withheld cell appears.
    """
    own, facts = rows["domain"].numpy(), []
    for fact in rows["facts"].unbind(1):
        target = np.where(rng.random(len(own)) < share, other_domains(rows, withheld, rng), own)
        facts.append(translated(fact, own, target))
    return {**rows, "facts": torch.stack(facts, dim=1)}


def with_foreign_state(rows: Batch, withheld: Collection[str], rng: np.random.Generator) -> Batch:
    """All before the last step is in another domain, so that step gets that domain's state."""
    own, donor = rows["domain"].numpy(), other_domains(rows, withheld, rng)
    two_steps = np.isin(rows["operation"].numpy(), (Operation.CHAIN, Operation.LIFT))
    first = translated(rows["facts"][:, 0], own, np.where(two_steps, donor, own))
    return {
        **rows,
        "domain": torch.from_numpy(donor),
        "query": translated(rows["query"], own, donor),
        "facts": torch.stack([first, rows["facts"][:, 1]], dim=1),
    }
