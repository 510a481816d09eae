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
    QUERY_FORM,
    QUERY_TOKENS,
    VOCABULARY,
    read_statements,
    render,
    tokenise,
)
from opm.task.terms import CELLS, STEPS, Domain, Operation
from opm.task.worlds import Bools, Ints


def translated(statements: Tensor, target: Ints) -> Tensor:
    """Rewrite tokens [statement, position], each into its `target` domain.

    The statements must be queries, or facts in one of the two trained forms.
    """
    tokens = statements.numpy()
    _, relation, names = read_statements(tokens)
    bracketed = np.isin(tokens[:, 1], (VOCABULARY["("], VOCABULARY["["])).astype(np.int64)
    form = QUERY_FORM if tokens.shape[1] == QUERY_TOKENS else bracketed
    texts = pd.Series(render(target, form, relation, names))
    return torch.from_numpy(tokenise(texts, tokens.shape[1]))


def observed_pairs(withheld: Collection[str]) -> Bools:
    """Whether each pair is trained on, as [domain, operation]."""
    return np.array([pair not in withheld for pair in CELLS]).reshape(len(Domain), len(Operation))


def other_domains(rows: Batch, withheld: Collection[str], rng: np.random.Generator) -> Ints:
    """Draw for each row another domain that is trained on its operation, or else keep its own."""
    allowed = observed_pairs(withheld)[:, rows["operation"].numpy()].T  # [row, domain]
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
        facts.append(translated(fact, target))
    return {**rows, "facts": torch.stack(facts, dim=1)}


def with_foreign_state(rows: Batch, withheld: Collection[str], rng: np.random.Generator) -> Batch:
    """Move each row to another domain, except for the fact that its last step reads.

    That step then gets a state that was computed in the other domain.
    """
    source, donor = rows["domain"].numpy(), other_domains(rows, withheld, rng)
    two_steps = np.array(STEPS)[rows["operation"].numpy()] == 2
    first = translated(rows["facts"][:, 0], np.where(two_steps, donor, source))
    return {
        **rows,
        "domain": torch.from_numpy(donor),
        "query": translated(rows["query"], donor),
        "facts": torch.stack([first, rows["facts"][:, 1]], dim=1),
    }
