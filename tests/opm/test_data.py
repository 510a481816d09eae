import itertools
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.errors import WithheldError
from common.store.data import Dataset, ensure_dataset
from opm.generate import draw_split, generate
from opm.inputs import encode, logits_of
from opm.oracle import Oracle
from opm.task import leakage
from opm.task.cases import draw_cases
from opm.task.examples import FACT_ID_COLUMNS, pair_numbers
from opm.task.notation import NOTATIONS, QUERY_FORM
from opm.task.terms import CELLS, FALSE_KINDS, Domain, Kind, Operation, Relation
from opm.task.worlds import LARGE, ORDINARY, RELATION_OF_FACT, ROOT, draw_worlds
from tests.opm.conftest import recipe_of

seeds = st.integers(0, 2**32)
WITHHELD = ("SET/REVERSE", "SCENE/LIFT", "PROGRAM/CHAIN")


def stored(worlds, world, relation):
    is_stored = worlds.stored[world] & (relation == RELATION_OF_FACT)
    return [tuple(fact) for fact in worlds.facts[world][is_stored].tolist()]


def plain_truth(worlds, world):
    """What is true in a world, worked out with sets from its stored facts."""
    before, same, link, direct, nested = (set(stored(worlds, world, r)) for r in range(5))
    while more := {(a, d) for a, b in before for c, d in before if b == c} - before:
        before |= more
    return {
        Relation.BEFORE: before,
        Relation.SAME: set(itertools.product(set(itertools.chain(*same)), repeat=2)),
        Relation.LINK: link | {(b, a) for a, b in link},
        Relation.WITHIN: direct | {(x, p) for x, c in direct for d, p in nested if c == d},
    }


@given(seeds, st.sampled_from([ORDINARY, LARGE]))
def test_a_world_holds_the_protocols_facts_and_its_truths_follow_from_them(seed, size):
    worlds = draw_worlds(np.random.default_rng(seed), 4, size)
    for world in range(4):
        objects, containers = worlds.exists[world, :ROOT].sum(), worlds.exists[world, ROOT:].sum()
        assert size.objects[0] <= objects <= size.objects[1]
        assert size.containers[0] <= containers <= size.containers[1]
        counts = [len({frozenset(fact) for fact in stored(worlds, world, r)}) for r in range(5)]
        assert counts == [min(objects, 8), 2, min(objects, 8), objects, containers - 1]
        assert worlds.exists[world][worlds.facts[world][worlds.stored[world]]].all()
        truth = plain_truth(worlds, world)
        assert not any(a == b for a, b in truth[Relation.BEFORE])
        for relation, true_facts in truth.items():
            assert set(map(tuple, np.argwhere(worlds.true[relation][world]).tolist())) == true_facts


@given(seeds)
@settings(max_examples=5)
def test_a_changed_query_is_false_in_its_world_and_any_other_is_true(seed):
    rng = np.random.default_rng(seed)
    worlds = draw_worlds(rng, 20, ORDINARY)
    truths = [plain_truth(worlds, world) for world in range(20)]
    for operation, relations in FALSE_KINDS.items():
        for relation, kinds in relations.items():
            for kind in (Kind.TRUE, *kinds):
                cases = draw_cases(rng, worlds, operation, relation, kind, 10)
                for world, (a, b) in zip(cases.world, cases.query.tolist(), strict=True):
                    assert a != b
                    assert ((a, b) in truths[world][relation]) == (
                        kind not in (Kind.ENDPOINT, Kind.ORDER)
                    )
                assert (RELATION_OF_FACT[cases.read] == RELATION_OF_FACT[cases.support]).all()


@given(
    seeds, st.sampled_from(["train", "recombination", "renderer", "structural"]), st.integers(1, 30)
)
@settings(max_examples=12)
def test_the_oracle_gets_every_label_from_the_models_inputs(seed, split, size):
    rows = draw_split(
        recipe_of().data.model_copy(update={"seed": seed, "examples_per_world": 1}), split, size
    )
    leakage.check_balance(split, rows)
    assert logits_of(Oracle(None, (), 0), encode(rows)).argmax(1).tolist() == rows["label"].tolist()


def test_the_oracle_reads_relations_and_not_only_ids(splits):
    rows = splits["train"].query("label == 1 and domain == 'SET' and relation == 'BEFORE'").copy()
    rows["query"] = rows["query"].str.replace("precedes", "pairs")
    assert not logits_of(Oracle(None, (), 0), encode(rows)).argmax(1).any()


def test_the_ids_stand_for_the_names_in_the_text(splits):
    for row in pd.concat(splits.values()).sample(500, random_state=0).to_dict("records"):
        read = (row["evidence_0"], row["evidence_1"])[: row["steps"]]
        names = []
        for text in (row["query"], *(row[f"fact_{position}"] for position in read)):
            # The test form writes DIRECT_IN as `wraps`, and NESTED_IN as `earlier`.
            turned = r"wraps|earlier" if re.match(r"\[\w{3,},[vc]", text) else r"has|wraps"
            names += re.findall(r"[a-z]\d\d", text)[:: -1 if re.search(turned, text) else 1]
        ids = [row[column] for column in ("query_a", "query_b", *FACT_ID_COLUMNS)][: len(names)]
        assert len(set(zip(names, ids, strict=True))) == len(set(names)) == len(set(ids))
        assert [name[0] in "src" for name in names] == [number >= 32 for number in ids]


@pytest.mark.parametrize(
    ("domain", "texts"),
    [
        (
            Domain.SET,
            ["member(e01,s02)", "(e01,s02):member", "[subset,e01,s02]", "ask:within(e01,s02)"],
        ),
        (Domain.SCENE, ["o01 @ r02", "[o01,@,r02]", "[^,o01,r02]", "? WITHIN o01 r02"]),
        (
            Domain.PROGRAM,
            ["has(c02,v01)", "(c02,v01):has", "[wraps,c02,v01]", "assert? within(v01,c02)"],
        ),
    ],
)
def test_the_notations_are_the_protocols(domain, texts):
    write = NOTATIONS[domain].write
    facts = [write(form, Relation.DIRECT_IN, 1, 34) for form in range(3)]
    assert [*facts, write(QUERY_FORM, Relation.WITHIN, 1, 34)] == texts


def test_each_split_holds_its_pairs_forms_and_number_of_facts(splits):
    observed = set(CELLS) - set(WITHHELD)
    for name, size in recipe_of().data.examples:
        rows = splits[name]
        pairs = pd.Series([[*CELLS][number] for number in pair_numbers(rows)])
        wanted = {"recombination": set(WITHHELD), "renderer": set(CELLS), "structural": set(CELLS)}
        assert set(pairs) == wanted.get(name, observed)
        assert set(rows.groupby([pairs, "label"]).size()) == {size}
        assert rows["form"].value_counts(normalize=True).to_dict() == (
            {2: 1} if name == "renderer" else {0: 0.5, 1: 0.5}
        )
        assert set(rows.filter(like="fact_").astype(str).nunique(axis=1)) == {
            12 if name == "structural" else 8
        }


def test_relations_and_kinds_of_false_example_are_balanced(splits):
    for operation, relations in FALSE_KINDS.items():
        rows = splits["train"].query(f"operation == '{operation.name}' and label == 0")
        counts = rows.groupby(["relation", "kind"], observed=True).size()
        assert counts.groupby("relation", observed=True).sum().nunique() == 1
        for relation, kinds in relations.items():
            assert set(counts[relation.name].index) == set(kinds)
            assert counts[relation.name].nunique() == 1


@pytest.mark.slow
def test_the_fingerprint_follows_the_content(data, tmp_path):
    def fingerprint(name, *arguments):
        ensure_dataset(
            tmp_path / name, {"name": name}, lambda: generate(recipe_of(*arguments).data)
        )
        return Dataset(tmp_path / name).fingerprint

    assert fingerprint("again", "data.probe_limit=0.6") == data.fingerprint
    assert fingerprint("other", "data.seed=6") != data.fingerprint


def test_nothing_in_an_open_test_file_gives_the_label_away(data):
    assert sorted(data.sealed_splits) == [
        "interpolation",
        "links",
        "recombination",
        "renderer",
        "structural",
    ]
    assert all({"label", "kind"}.isdisjoint(data.read(split)) for split in data.sealed_splits)


@pytest.mark.parametrize(
    ("source", "world", "fault"),
    [
        ("recombination", "new", "holds the withheld pair"),
        ("interpolation", None, "the world .* is in both 'train' and 'interpolation'"),
        ("interpolation", "new", "an example is in both 'train' and 'interpolation'"),
    ],
)
def test_a_leaked_example_is_caught(splits, source, world, fault):
    leaked = splits[source].head(1)
    splits["train"] = pd.concat([splits["train"], leaked.assign(world=world) if world else leaked])
    with pytest.raises(WithheldError, match=fault):
        leakage.check_contamination(splits, WITHHELD)


@pytest.mark.parametrize(
    ("probe", "column"),
    [("operation", "steps"), ("positions", "evidence_0"), ("query_ids", "query_b")],
)
def test_each_probe_catches_a_planted_leak(splits, probe, column):
    train, validation = splits["train"], splits["validation"]
    clean = leakage.run_probes(train, validation, 0.525)[probe]
    assert clean["correct"] * 2 == clean["examples"]
    for rows in (train, validation):
        rows.loc[(rows["label"] == 1) & (rows["operation"] == Operation.LOOKUP.name), column] = 0
    with pytest.raises(WithheldError, match=f"a probe on {probe}"):
        leakage.run_probes(train, validation, 0.525)
    with pytest.raises(WithheldError, match=column):
        leakage.check_balance("train", train)
