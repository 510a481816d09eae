"""Writing the same statements in another domain's notation, as tokens.

member(e01,s02)  →  o01 @ r02  →  has(c02,v01)
"""

from collections.abc import Collection

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from common.fit import Batch
from opm.task.notation import (
    NAMES,
    NOTATIONS,
    QUERY_FORM,
    QUERY_TOKENS,
    RELATION_OF_WORD,
    VOCABULARY,
    render,
    tokenise,
)
from opm.task.terms import CELLS, STEPS, Domain, Operation, Relation
from opm.task.worlds import Ints

_NUMBER_OF_NAME = {notation.name(n): n for notation in NOTATIONS.values() for n in range(NAMES)}
_RELATION = np.array([RELATION_OF_WORD.get(token, -1) for token in VOCABULARY])
_NUMBER = np.array([_NUMBER_OF_NAME.get(token, -1) for token in VOCABULARY])
_CONTAINER_FIRST = np.array([NOTATIONS[domain].container_first for domain in Domain])


def translated(statements: Tensor, source: Ints, target: Ints) -> Tensor:
    """Rewrite tokens [statement, position] from each `source` domain into its `target` domain.

    The statements must be queries, or facts in one of the two trained forms.
    """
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
    """Draw for each row another domain that is trained on its operation, or else keep its own."""
    observed = np.array([pair not in withheld for pair in CELLS]).reshape(
        len(Domain), len(Operation)
    )
    allowed = observed[:, rows["operation"].numpy()].T  # [row, domain]
    other = np.arange(len(Domain)) != rows["domain"].numpy()[:, None]
    chosen: Ints = (rng.random(allowed.shape) + 4 * allowed + 2 * other).argmax(axis=1)
    return chosen


def interchanged(
    rows: Batch, share: float, withheld: Collection[str], rng: np.random.Generator
) -> Batch:
    """Rewrite each fact, with chance `share`, in another domain trained on the row's operation.

    A state from one domain must then work with evidence from another. No withheld pair appears.
    """
    source, facts = rows["domain"].numpy(), []
    for fact in rows["facts"].unbind(1):
        target = np.where(
            rng.random(len(source)) < share, other_domains(rows, withheld, rng), source
        )
        facts.append(translated(fact, source, target))
    return {**rows, "facts": torch.stack(facts, dim=1)}


def with_foreign_state(rows: Batch, withheld: Collection[str], rng: np.random.Generator) -> Batch:
    """Move each row to another domain, except for the fact that its last step reads.

    That step then gets a state that was computed in the other domain.
    """
    source, donor = rows["domain"].numpy(), other_domains(rows, withheld, rng)
    two_steps = np.array(STEPS)[rows["operation"].numpy()] == 2
    first = translated(rows["facts"][:, 0], source, np.where(two_steps, donor, source))
    return {
        **rows,
        "domain": torch.from_numpy(donor),
        "query": translated(rows["query"], source, donor),
        "facts": torch.stack([first, rows["facts"][:, 1]], dim=1),
    }
