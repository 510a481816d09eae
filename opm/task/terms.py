"""The terms of the task: domains, relations, operations and kinds of false example."""

from enum import IntEnum, StrEnum


class Domain(IntEnum):
    SET = 0
    SCENE = 1
    PROGRAM = 2


class Relation(IntEnum):
    BEFORE = 0
    SAME = 1
    LINK = 2
    DIRECT_IN = 3
    NESTED_IN = 4
    WITHIN = 5  # only ever asked, never stored


class Operation(IntEnum):
    LOOKUP = 0
    REVERSE = 1
    CHAIN = 2
    LIFT = 3


class Kind(StrEnum):
    """An example is true, or is made false by one change to a true one.

    The comments describe the published task. `links.py` describes the strict one.
    """

    TRUE = "true"
    ENDPOINT = "endpoint"  # the query's second entity is replaced
    MISMATCH = "mismatch"  # a one-step example reads another fact
    MIDDLE = "middle"  # the second fact is replaced by one that does not continue the first
    ORDER = "order"  # the query's two entities change places
    RELATION = "relation"  # a fact gets another relation; only with `data.relation_corruptions`
    START = "start"  # only in the strict task


LINK_KINDS = (Kind.TRUE, Kind.START, Kind.MIDDLE, Kind.ENDPOINT, Kind.ORDER, Kind.RELATION)
# What a network is given at test time, as the oracle is taken away a step at a time.
AIDS = ("with_oracle", "no_operation", "no_ids", "text_alone")
STEPS = (1, 1, 2, 2)  # how many facts each operation reads
OBJECT_IDS, CONTAINER_IDS = 32, 16  # how many ids, and how many names, each type of entity has

# For each operation, the relations that it asks about and the false examples of each. A world
# stores only two SAME facts, the two that a chain reads, so that chain has no false middle.
FALSE_KINDS: dict[Operation, dict[Relation, tuple[Kind, ...]]] = {
    Operation.LOOKUP: {
        Relation.BEFORE: (Kind.ENDPOINT, Kind.MISMATCH, Kind.ORDER),
        Relation.SAME: (Kind.ENDPOINT, Kind.MISMATCH),
        Relation.LINK: (Kind.ENDPOINT, Kind.MISMATCH),
        Relation.WITHIN: (Kind.ENDPOINT, Kind.MISMATCH),
    },
    Operation.REVERSE: {
        Relation.SAME: (Kind.ENDPOINT, Kind.MISMATCH),
        Relation.LINK: (Kind.ENDPOINT, Kind.MISMATCH),
    },
    Operation.CHAIN: {
        Relation.BEFORE: (Kind.ENDPOINT, Kind.MIDDLE, Kind.ORDER),
        Relation.SAME: (Kind.ENDPOINT,),
    },
    Operation.LIFT: {Relation.WITHIN: (Kind.ENDPOINT, Kind.MIDDLE)},
}
# These relations all take two objects, so one can be written in place of another.
BETWEEN_OBJECTS = (Relation.BEFORE, Relation.SAME, Relation.LINK)
CONTAINMENT = (Relation.DIRECT_IN, Relation.NESTED_IN)
SYMMETRIC = (Relation.SAME, Relation.LINK)

# Every domain–operation pair, by a name such as "SET/REVERSE".
CELLS = {f"{d.name}/{o.name}": (d, o) for d in Domain for o in Operation}
TEST_SPLITS = ("interpolation", "recombination", "renderer", "structural")
LINKS = "links"  # a further test for tasks that are not strict: the withheld pairs, strictly
