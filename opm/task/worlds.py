"""Worlds: objects, containers, the facts stored about them, and what is true there.

Within a world, entities 0-15 are objects and 16-23 containers; 16 is the root. These numbers never
reach a model, which sees names shuffled for each world and ids drawn for each example.
"""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from opm.task.terms import CONTAINER_IDS, OBJECT_IDS, Domain, Relation

Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

OBJECTS, CONTAINERS = 16, 8
ROOT = OBJECTS
EDGES = 8  # of BEFORE, and of LINK
# Every world numbers its facts alike. This gives the relation of each fact, by its number.
RELATION_OF_FACT = np.repeat(np.arange(5), [EDGES, 2, EDGES, OBJECTS, CONTAINERS - 1])


@dataclass(frozen=True)
class WorldSize:
    objects: tuple[int, int]  # the least and the most
    containers: tuple[int, int]
    facts: int  # how many an example lists


ORDINARY = WorldSize((6, 10), (3, 5), 8)
LARGE = WorldSize((12, 16), (6, 8), 12)


@dataclass(frozen=True)
class Worlds:
    exists: Bools  # [world, entity]
    facts: Ints  # [world, fact, 2]: the two entities of each fact
    stored: Bools  # [world, fact]: smaller worlds leave some fact numbers unused
    true: dict[Relation, Bools]  # [world, entity, entity]
    names: Ints  # [world, domain, entity]: objects 0-31, containers 32-47

    def __len__(self) -> int:
        return len(self.facts)

    def identities(self) -> list[str]:
        """A hash of each world's content, so that a world met in two splits has one identity."""
        facts = (self.facts * self.stored[..., None]).reshape(len(self), -1)
        names = (self.names * self.exists[:, None]).reshape(len(self), -1)
        content = np.hstack([facts, names]).astype(np.uint8)
        return [hashlib.blake2b(row.tobytes(), digest_size=8).hexdigest() for row in content]


def sample_columns(rng: np.random.Generator, allowed: Bools, count: int) -> Ints:
    """Draw `count` distinct columns for each row, taking the allowed ones before any other."""
    keys = rng.random(allowed.shape, dtype=np.float32) + 2 * ~allowed
    return keys.argsort(axis=-1)[..., :count]


def draw_worlds(rng: np.random.Generator, count: int, size: WorldSize) -> Worlds:
    objects = rng.integers(*size.objects, size=(count, 1), endpoint=True)
    containers = rng.integers(*size.containers, size=(count, 1), endpoint=True)
    is_object, is_container = np.arange(OBJECTS) < objects, np.arange(CONTAINERS) < containers

    edges = np.stack(np.triu_indices(size.objects[1], k=1), axis=1)
    edge_exists = edges[:, 1] < objects
    before = edges[sample_columns(rng, edge_exists, EDGES)]  # an object's number is its rank
    link = rng.permuted(edges[sample_columns(rng, edge_exists, EDGES)], axis=2)
    same = sample_columns(rng, is_object, 3)[:, [[0, 1], [1, 2]]]
    homes = ROOT + rng.integers(containers, size=(count, OBJECTS))
    direct = np.stack(np.broadcast_arrays(np.arange(OBJECTS), homes), axis=2)
    nested = np.tile([[ROOT + c, ROOT] for c in range(1, CONTAINERS)], (count, 1, 1))

    is_edge = np.arange(EDGES) < objects
    facts = np.hstack([before, same, link, direct, nested])
    stored = np.hstack(
        [is_edge, np.ones((count, 2), bool), is_edge, is_object, is_container[:, 1:]]
    )
    exists = np.hstack([is_object, is_container])
    return Worlds(exists, facts, stored, _truths(facts, stored), _names(rng, count))


def _truths(facts: Ints, stored: Bools) -> dict[Relation, Bools]:
    def adjacency(relation: Relation) -> Bools:
        world, fact = np.nonzero(stored & (relation == RELATION_OF_FACT))
        matrix = np.zeros((len(facts), OBJECTS + CONTAINERS, OBJECTS + CONTAINERS), bool)
        matrix[world, facts[world, fact, 0], facts[world, fact, 1]] = True
        return matrix

    before, same, link, within = (adjacency(Relation(relation)) for relation in range(4))
    for middle in range(OBJECTS):
        before |= before[:, :, middle, None] & before[:, None, middle]
    in_class = np.logical_or(same.any(axis=1), same.any(axis=2))
    within[:, :, ROOT] = within.any(axis=2)  # every other container lies in the root
    return {
        Relation.BEFORE: before,
        Relation.SAME: in_class[:, :, None] & in_class[:, None],
        Relation.LINK: link | link.transpose(0, 2, 1),
        Relation.WITHIN: within,
    }


def _names(rng: np.random.Generator, count: int) -> Ints:
    objects = sample_columns(rng, np.ones((count, len(Domain), OBJECT_IDS), bool), OBJECTS)
    containers = sample_columns(rng, np.ones((count, len(Domain), CONTAINER_IDS), bool), CONTAINERS)
    return np.concatenate([objects, OBJECT_IDS + containers], axis=2)
