import itertools
import re

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from common.errors import UsageError
from common.experiment.library import experiment
from common.store.data import Dataset, ensure_dataset
from opm.generate import draw_split, generate
from opm.inputs import cells_of, encode, logits_of
from opm.oracle import Oracle
from opm.results.shortcuts import shortcuts_correct
from opm.results.verdicts import decide_each_kind
from opm.task.notation import RELATION_OF_WORD
from opm.task.terms import AIDS, CELLS
from opm.train import train
from opm.unaided import margins
from tests.opm.conftest import recipe_of

STRICT = "data.strict=true"


def drawn(split, size, seed=5, *arguments):
    data = recipe_of(STRICT, *arguments).data
    return draw_split(data.model_copy(update={"seed": seed}), split, size)


def parsed(text):
    """A statement's relation and names, read from its text without the product's parser."""
    (word,) = (word for word in re.findall(r"\w+|\S", text) if word in RELATION_OF_WORD)
    names = re.findall(r"[a-z]\d\d", text)
    return RELATION_OF_WORD[word].name, *(names[::-1] if word in ("has", "wraps") else names)


def proofs(row):
    """Each operation that proves the query from the listed facts, with the facts' positions."""
    relation, a, b = parsed(row["query"])
    facts = [parsed(text) for name, text in row.items() if re.fullmatch(r"fact_\d+", name)]
    first, second = ("DIRECT_IN", "NESTED_IN") if relation == "WITHIN" else (relation, relation)
    for i, fact in enumerate(facts):
        if fact == (first, a, b):
            yield "LOOKUP", i, -1
        if fact == (first, b, a) and relation in ("SAME", "LINK"):
            yield "REVERSE", i, -1
        for j, other in enumerate(facts):
            if fact[:2] == (first, a) and other == (second, fact[2], b):
                yield "LIFT" if relation == "WITHIN" else "CHAIN", i, j


@given(st.integers(0, 2**32), st.sampled_from(["train", "recombination", "structural"]))
@settings(max_examples=6)
def test_a_true_example_has_one_proof_in_its_list_and_a_false_one_has_none(seed, split):
    rows = drawn(split, 60, seed)
    for row in rows.to_dict("records"):
        selected = row["operation"], row["evidence_0"], row["evidence_1"]
        assert [*proofs(row)] == [selected] * row["label"]
    assert logits_of(Oracle(), encode(rows)).argmax(1).tolist() == rows["label"].tolist()


def test_each_false_example_breaks_only_its_own_link_and_the_kinds_have_equal_shares():
    rows = drawn("structural", 200)
    for row in rows.query("label == 0").to_dict("records"):
        relation, *query = parsed(row["query"])
        facts = [parsed(row[f"fact_{row[f'evidence_{i}']}"]) for i in range(row["steps"])]
        words = ["DIRECT_IN", "NESTED_IN"] if relation == "WITHIN" else [relation] * 2
        start, end = query[::-1] if row["operation"] == "REVERSE" else query

        def broken(facts, start=start, end=end, words=words):
            holds = {
                "start": facts[0][1] == start,
                "middle": len(facts) == 1 or facts[0][2] == facts[1][1],
                "endpoint": facts[-1][2] == end,
                "relation": [fact[0] for fact in facts] == words[: len(facts)],
            }
            return [link for link, held in holds.items() if not held]

        if row["kind"] == "order":
            turned = [(r, b, a) for r, a, b in facts]
            mended = ([*facts[:i], turned[i], *facts[i + 1 :]] for i in range(len(facts)))
            assert broken(facts)
            assert not all(map(broken, mended))
        else:
            assert broken(facts) == [row["kind"]]
    counts = rows.query("label == 0").groupby(["domain", "operation", "relation", "kind"]).size()
    for (_, operation, relation), by_kind in counts.groupby(level=[0, 1, 2]):
        assert len(by_kind) == 3 + (operation in ("CHAIN", "LIFT")) + (relation not in "SAME LINK")
        assert np.ptp(by_kind) <= 1


def test_every_word_for_a_fact_is_read_in_a_true_training_example_of_its_domain():
    rows = drawn("train", 40).query("label == 1").to_dict("records")
    read = {(row["domain"], parsed(row[f"fact_{row['evidence_0']}"])[0]) for row in rows}
    assert len(read) == 3 * 5


def test_the_published_task_is_also_tested_strictly_on_its_withheld_pairs(generated):
    links = generated.splits["links"]
    assert set(links.sealed) == {"label", "kind"}
    assert {f"{d}/{o}" for d, o in links.rows[["domain", "operation"]].to_numpy()} == set(
        recipe_of().data.withheld
    )
    assert "start" in set(links.rows["kind"]) - set(generated.splits["recombination"].rows["kind"])


def test_shortcuts_solve_the_published_task_and_not_the_strict_one():
    published = draw_split(recipe_of().data, "recombination", 600)
    correct = shortcuts_correct(published, unaided=False)
    assert correct["entities_alone"].all()
    chains = published.query("operation == 'CHAIN'")
    by_hand = (chains["second_b"] == chains["query_b"]) == chains["label"]
    assert correct["one_comparison"][chains.index].tolist() == by_hand.tolist()

    strict = drawn("recombination", 600)
    turned = (strict["kind"] == "order") & ((strict["first_a"] < 32) | (strict["first_b"] >= 32))
    for unaided in (False, True):
        correct = shortcuts_correct(strict, unaided)
        assert correct[strict["label"] == 1].all(axis=None)
        assert not correct["entities_alone"][strict["kind"] == "relation"].any()
        assert not correct["ignores_order"][turned].any()
        assert correct.mean().max() < 0.97
    assert shortcuts_correct(strict, unaided=False)["ignores_order"].tolist() == (~turned).tolist()


@pytest.mark.parametrize(
    ("start", "middle", "outcome", "worst"),
    [
        ([0.99, 0.991] * 5, [1.0] * 10, "supported", "start"),
        ([1.0] * 9 + [0.85], [1.0] * 10, "inconclusive", "start"),
        ([1.0] * 9 + [0.5], [0.97] * 10, "not_supported", "middle"),
    ],
)
def test_each_kind_is_decided_by_its_interval(start, middle, outcome, worst):
    plan = experiment("experiment=opm/strict").plan
    index = pd.MultiIndex.from_product([[plan.treatment], range(10)], names=["condition", "seed"])
    by_kind = pd.DataFrame({"true": 0.0, "start": start, "middle": middle}, index)
    verdict = decide_each_kind(by_kind, 0.98, plan)
    assert verdict.outcome == outcome
    assert worst in verdict.reason


def test_the_search_gives_the_rules_every_label_at_each_step_away_from_the_oracle():
    for split in ("recombination", "renderer", "structural"):
        rows = drawn(split, 20)
        by_aid = margins(Oracle(), rows)
        for aid in AIDS:
            assert (by_aid[aid] > 0).tolist() == rows["label"].astype(bool).tolist()


@pytest.fixture(scope="module")
def unaided(tmp_path_factory):
    recipe = recipe_of(STRICT, "unaided=true", "condition=shared_interchange")
    folder = tmp_path_factory.mktemp("unaided") / "data"
    ensure_dataset(folder, {}, lambda: generate(recipe.data))
    return recipe, train(recipe, Dataset(folder))


def test_an_answer_from_the_text_depends_on_no_column_of_the_oracles(unaided):
    model, rows = unaided[1].model.eval(), drawn("recombination", 4)
    oracles = rows.columns[~rows.columns.str.fullmatch(r"query|fact_\d+")]
    rolled = rows.assign(**rows[oracles].iloc[::-1].reset_index(drop=True))
    before, after = margins(model, rows), margins(model, rolled)
    assert torch.equal(before["text_alone"], after["text_alone"])
    assert not torch.equal(before["no_ids"], after["no_ids"])


def test_decoys_show_no_withheld_pair_and_both_networks_train(unaided):
    recipe, fit = unaided
    trained = {[*CELLS][pair] for pair in cells_of(fit.rows).tolist()}
    assert trained == set(recipe.data.observed)
    assert torch.equal(logits_of(Oracle(), fit.rows).argmax(1), fit.rows["label"])
    index = torch.from_numpy(fit.sampler.block(0)[0]).clamp(min=0)
    fit.model.training_step({key: value[index] for key, value in fit.rows.items()}).backward()
    for weight in itertools.chain(fit.model.reader.parameters(), fit.model.head.parameters()):
        assert weight.grad is not None


def test_the_published_task_cannot_be_run_unaided():
    with pytest.raises(UsageError, match=r"needs data\.strict"):
        recipe_of("unaided=true")
