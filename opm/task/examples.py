"""From cases to a split's table of examples, with nothing but the facts to give the label away.

Each true example has a false twin in its pair with the same relation, form, query ids and evidence
positions. The histograms of all of those are therefore exactly equal for both labels.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from opm.task.cases import Cases, draw_cases
from opm.task.links import asked_about, break_links, links_of, other_proofs
from opm.task.notation import QUERY_FORM, render
from opm.task.terms import (
    BETWEEN_OBJECTS,
    CELLS,
    CONTAINER_IDS,
    FALSE_KINDS,
    OBJECT_IDS,
    STEPS,
    Domain,
    Kind,
    Operation,
    Relation,
)
from opm.task.worlds import OBJECTS, RELATION_OF_FACT, Bools, Ints, Worlds, sample_columns

NO_FACT = -1  # the position and ids of a second fact, where an example reads only one
FACT_ID_COLUMNS = ["first_a", "first_b", "second_a", "second_b"]
Columns = dict[str, Ints]


def draw_examples(
    rng: np.random.Generator,
    worlds: Worlds,
    pairs: Sequence[str],
    per_label: int,
    facts: int,
    forms: Sequence[int],
    corrupt_relations: bool,
    strict: bool = False,
) -> pd.DataFrame:
    """Draw `per_label` true and as many false examples of each pair, each listing `facts` facts."""
    groups = []
    for pair in pairs:
        domain, operation = CELLS[pair]
        relations = asked_about(operation) if strict else [*FALSE_KINDS[operation]]
        form = rng.permutation(np.resize(forms, per_label))
        for index, relation in enumerate(relations):
            twin_forms = form[index :: len(relations)]
            extra = (Kind.RELATION,) * (corrupt_relations and relation in BETWEEN_OBJECTS)
            if len(twin_forms):
                published = (*FALSE_KINDS[operation].get(relation, ()), *extra)
                kinds = links_of(operation, relation) if strict else published
                group = _twins(rng, worlds, operation, relation, kinds, twin_forms, facts, strict)
                groups.append(group | {"domain": np.full(2 * len(twin_forms), domain)})
    order = rng.permutation(2 * per_label * len(pairs))
    return _table(worlds, {k: np.concatenate([g[k] for g in groups])[order] for k in groups[0]})


def _twins(
    rng: np.random.Generator,
    worlds: Worlds,
    operation: Operation,
    relation: Relation,
    kinds: Sequence[Kind],
    form: Ints,
    facts: int,
    strict: bool,
) -> Columns:
    """Draw a true example for each entry of `form`, followed by their false twins."""
    count, steps = len(form), STEPS[operation]
    counts = {Kind.TRUE: count} | {k: len(form[i :: len(kinds)]) for i, k in enumerate(kinds)}
    kind = np.repeat([[*Kind].index(kind) for kind in counts], [*counts.values()])
    if strict:
        counts = {Kind.TRUE: 2 * count}
    drawn = [draw_cases(rng, worlds, operation, relation, k, n) for k, n in counts.items()]
    cases = Cases(*map(np.concatenate, zip(*drawn, strict=True)))
    read, unlisted = worlds.facts[cases.world[:, None], cases.read], None
    if strict:
        selected = break_links(rng, worlds, cases, np.array([*Kind])[kind], steps)
        read, unlisted = selected.entities, other_proofs(worlds, cases, selected, relation)

    query_ids = sample_columns(rng, np.ones((count, OBJECT_IDS), bool), 2)
    if relation is Relation.WITHIN:
        query_ids[:, 1] = OBJECT_IDS + rng.integers(CONTAINER_IDS, size=count)
    elif relation is Relation.NESTED_IN:
        query_ids = OBJECT_IDS + sample_columns(rng, np.ones((count, CONTAINER_IDS), bool), 2)
    query_ids = np.tile(query_ids, (2, 1))
    positions = np.tile(sample_columns(rng, np.ones((count, facts), bool), facts), (2, 1))
    evidence, fact_ids = positions[:, :2].copy(), _fact_ids(rng, cases.query, read, query_ids)
    evidence[:, steps:], fact_ids[:, 2 * steps :] = NO_FACT, NO_FACT
    listed = _listed(rng, worlds, cases, positions, unlisted)
    entities, written = worlds.facts[cases.world[:, None], listed], RELATION_OF_FACT[listed]
    if strict:
        at = np.arange(2 * count)[:, None], evidence[:, :steps]
        entities[at], written[at] = read[:, :steps], selected.relations[:, :steps]
    elif corrupted := counts.get(Kind.RELATION):  # that kind comes last
        rows = np.arange(2 * count - corrupted, 2 * count)
        others = [other for other in BETWEEN_OBJECTS if other is not relation]
        position = evidence[rows, rng.integers(steps, size=corrupted)]
        written[rows, position] = rng.choice(others, corrupted)
    return {
        "world": cases.world,
        "operation": np.full(2 * count, operation),
        "relation": np.full(2 * count, relation),
        "form": np.tile(form, 2),
        "kind": kind,
        "query": cases.query,
        "query_ids": query_ids,
        "entities": entities.astype(np.int8),
        "written": written,
        "evidence": evidence,
        "fact_ids": fact_ids,
    }


def _listed(
    rng: np.random.Generator, worlds: Worlds, cases: Cases, positions: Ints, unlisted: Bools | None
) -> Ints:
    """Choose the facts that each example lists, as their numbers: [case, position].

    The selected facts are always listed, as are those of the true case. Others fill the list.
    """
    rows = np.arange(len(positions))[:, None]
    rank = rng.random(worlds.stored[cases.world].shape) + 2 * ~worlds.stored[cases.world]
    if unlisted is not None:
        rank[unlisted] += 1
    rank[rows, cases.support] = -1
    rank[rows, cases.read[:, 1:]] = -2
    rank[rows, cases.read[:, :1]] = -3
    listed = np.empty_like(positions)
    listed[rows, positions] = rank.argsort(axis=1)[:, : positions.shape[1]]
    return listed


def _fact_ids(rng: np.random.Generator, query: Ints, read: Ints, query_ids: Ints) -> Ints:
    """Give ids [case, 4] to the entities `read` [case, step, 2] of the selected facts.

    An entity of the query keeps its id, and any other gets an unused one.
    """
    count = len(query_ids)
    arguments = read.reshape(count, 4)
    free = np.ones((count, OBJECT_IDS + CONTAINER_IDS), bool)
    np.put_along_axis(free, query_ids, False, axis=1)
    objects = sample_columns(rng, free[:, :OBJECT_IDS], 4)
    containers = OBJECT_IDS + sample_columns(rng, free[:, OBJECT_IDS:], 4)
    offered = np.hstack([query_ids, np.where(arguments < OBJECTS, objects, containers)])
    mentions = np.hstack([query, arguments])
    first_mention = (arguments[:, :, None] == mentions[:, None]).argmax(axis=2)
    return np.take_along_axis(offered, first_mention, axis=1)


def _table(worlds: Worlds, columns: Columns) -> pd.DataFrame:
    world, domain, form = columns["world"], columns["domain"], columns["form"]

    def named(entities: Ints) -> Ints:
        return worlds.names[world[:, None], domain[:, None], entities]

    def category(key: str, names: Sequence[str]) -> pd.Categorical:
        return pd.Categorical.from_codes(columns[key], pd.Index(names))

    facts = {
        f"fact_{position}": render(domain, form, written, named(columns["entities"][:, position]))
        for position, written in enumerate(columns["written"].T)
    }
    numbers = np.hstack([columns["evidence"], columns["query_ids"], columns["fact_ids"]])
    names = ["evidence_0", "evidence_1", "query_a", "query_b", *FACT_ID_COLUMNS]
    return pd.DataFrame(
        {
            "world": category("world", worlds.identities()),
            "domain": category("domain", [*Domain.__members__]),
            "operation": category("operation", [*Operation.__members__]),
            "relation": category("relation", [*Relation.__members__]),
            "steps": np.array(STEPS, np.int8)[columns["operation"]],
            "form": form.astype(np.int8),
            "query": render(domain, QUERY_FORM, columns["relation"], named(columns["query"])),
            **facts,
            **dict(zip(names, numbers.T.astype(np.int8), strict=True)),
            "kind": category("kind", [kind.value for kind in Kind]),
            "label": (columns["kind"] == [*Kind].index(Kind.TRUE)).astype(np.int8),
        }
    )


def pair_numbers(examples: pd.DataFrame) -> Ints:
    """Each example's index into `CELLS`."""
    domain = examples["domain"].map(Domain.__members__).to_numpy(np.int64)
    operation = examples["operation"].map(Operation.__members__).to_numpy(np.int64)
    return domain * len(Operation) + operation
