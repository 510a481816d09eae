"""The strict task: each false example is a true one with exactly one link of its rule broken.

For a CHAIN that asks BEFORE(a,c), where n is an entity that the example did not use:

    true        BEFORE(a,b)  BEFORE(b,c)
    start       BEFORE(n,b)  BEFORE(b,c)
    middle      BEFORE(a,b)  BEFORE(n,c)      or the first fact's b
    endpoint    BEFORE(a,b)  BEFORE(b,n)
    order       BEFORE(b,a)  BEFORE(b,c)      or the second fact
    relation    LINK(a,b)    BEFORE(b,c)      or the second fact; with any other relation

The broken fact takes the true one's place in the list, so it need not hold in the world.
"""

from typing import NamedTuple

import numpy as np

from opm.task.cases import Cases
from opm.task.notation import STORED_RELATIONS
from opm.task.terms import CONTAINMENT, FALSE_KINDS, STEPS, SYMMETRIC, Kind, Operation, Relation
from opm.task.worlds import OBJECTS, RELATION_OF_FACT, Bools, Ints, Worlds, sample_columns


class Selected(NamedTuple):
    """The facts that each case reads, as they are written. One-step cases repeat their fact."""

    entities: Ints  # [case, step, 2]
    relations: Ints  # [case, step]


def asked_about(operation: Operation) -> tuple[Relation, ...]:
    """The relations of an operation's queries.

    LOOKUP also asks about NESTED_IN. Otherwise only LIFT would ever read that relation in a true
    example, and a domain whose LIFT is withheld would have no way to learn its word for it.
    """
    return *FALSE_KINDS[operation], *[Relation.NESTED_IN] * (operation is Operation.LOOKUP)


def links_of(operation: Operation, relation: Relation) -> tuple[Kind, ...]:
    """The ways to break a rule. A symmetric relation says the same in either order."""
    middle = (Kind.MIDDLE,) * (STEPS[operation] > 1)
    order = (Kind.ORDER,) * (relation not in SYMMETRIC)
    return Kind.START, *middle, Kind.ENDPOINT, *order, Kind.RELATION


def break_links(
    rng: np.random.Generator, worlds: Worlds, cases: Cases, kinds: np.ndarray, steps: int
) -> Selected:
    """Change each true case as its entry of `kinds` says."""
    entities = worlds.facts[cases.world[:, None], cases.read]
    relations = RELATION_OF_FACT[cases.read]
    step = rng.integers(steps, size=len(kinds))
    step[kinds == Kind.START], step[kinds == Kind.ENDPOINT] = 0, steps - 1
    side = np.where(kinds == Kind.MIDDLE, 1 - step, kinds == Kind.ENDPOINT)

    (rows,) = np.nonzero(np.isin(kinds, (Kind.START, Kind.MIDDLE, Kind.ENDPOINT)))
    replaced = rows, step[rows], side[rows]
    unused = worlds.exists[cases.world[rows]]
    unused &= (np.arange(unused.shape[1]) < OBJECTS) == (entities[replaced] < OBJECTS)[:, None]
    np.put_along_axis(unused, entities[rows].reshape(-1, 4), False, axis=1)
    entities[replaced] = sample_columns(rng, unused, 1)[:, 0]

    (rows,) = np.nonzero(kinds == Kind.ORDER)
    entities[rows, step[rows]] = entities[rows, step[rows], ::-1]

    (rows,) = np.nonzero(kinds == Kind.RELATION)
    shift = rng.integers(1, STORED_RELATIONS, size=len(rows))
    relations[rows, step[rows]] = (relations[rows, step[rows]] + shift) % STORED_RELATIONS
    return Selected(entities[:, [0, steps - 1]], relations[:, [0, steps - 1]])


def other_proofs(worlds: Worlds, cases: Cases, selected: Selected, asked: Relation) -> Bools:
    """The facts [case, fact] to leave unlisted, so that no others than the selected prove a query.

    Those are the facts between two entities of the example, and those that would complete a chain
    from the query's first entity to its second.
    """
    bearing = CONTAINMENT if asked is Relation.WITHIN else (asked,)
    stored = worlds.stored[cases.world] & np.isin(RELATION_OF_FACT, bearing)
    facts = worlds.facts[cases.world]
    used = np.hstack([cases.query, selected.entities.reshape(-1, 4)])
    within_example = (facts[..., None] == used[:, None, None]).any(axis=3).all(axis=2)
    starts, ends = np.moveaxis(facts, 2, 0)
    reached = np.where(stored & (starts == cases.query[:, :1]), ends, -1)
    completes = (ends == cases.query[:, 1:]) & (starts[..., None] == reached[:, None]).any(axis=2)
    return stored & (within_example | completes)
