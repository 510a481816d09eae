import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from transfer_placebo.audit import BUDGET, AuditError, audit_budgets, audit_curricula, audit_tests
from transfer_placebo.generate import generate
from transfer_placebo.recipe import PLACEBO_OF, Arm, Curriculum
from transfer_placebo.worlds import Fact, draw_world

worlds = st.integers(0, 2**32)
FIRST_LESSON = 91


def splits_of(arm, world=0, domains=1, lessons=48):
    curriculum = Curriculum(seed=1, world=world, arm=arm, domains=domains, lessons=lessons)
    return {name: split.rows for name, split in generate(curriculum).splits.items()}


def pair_of(arm):
    return splits_of(arm)["train"], splits_of(PLACEBO_OF[arm])["train"]


@given(worlds, st.integers(1, 16))
def test_a_target_is_neither_commutative_nor_associative_and_shares_no_symbol(number, domains):
    world = draw_world(1, number, domains)
    assert len(set(world.names)) == 5 + 8 * domains
    assert all(name.isalnum() for name in world.names)

    def op(a, b):
        return world.target.table[Fact(world.target.operators, a, b)]

    triples = list(itertools.product(world.target.values, repeat=3))
    assert any(op(a, b) != op(b, a) for a, b, _ in triples)
    assert any(op(op(a, b), c) != op(a, op(b, c)) for a, b, c in triples)
    assert world.target == draw_world(1, number, 1).target


@pytest.mark.slow
@given(worlds, st.sampled_from([*PLACEBO_OF]), st.sampled_from([1, 2, 9]))
@settings(max_examples=40)
def test_the_audit_holds_in_every_world(world, arm, domains):
    real, placebo = (splits_of(side, world, domains) for side in (arm, PLACEBO_OF[arm]))
    audit_curricula(world, real["train"], placebo["train"])
    for splits in (real, placebo):
        audit_tests(world, splits["train"], [splits["target"], splits["unseen_source"]])
        assert splits["target"].equals(real["target"])
        assert (
            splits["target"]["prompt"].nunique()
            == splits["unseen_source"]["prompt"].nunique()
            == 80
        )


def test_the_curriculum_has_the_published_rows_and_the_control_uses_the_other_48():
    source, target = splits_of(Arm.SOURCE_STRUCTURE), splits_of(Arm.TARGET_STRUCTURE)
    assert source["train"]["kind"].value_counts().to_dict() == {
        "target_fact": 16,
        "source_fact": 75,
        "lesson": 48,
    }
    assert source["target"].equals(target["target"])
    assert len({*target["train"]["prompt"][FIRST_LESSON:], *target["target"]["prompt"]}) == 128


@given(
    worlds,
    st.sampled_from(
        [Arm.SOURCE_STRUCTURE, Arm.WORKED_TRACES, Arm.UNCHAINED_PLACEBO, Arm.NO_LESSONS]
    ),
)
def test_the_target_is_taught_only_as_single_facts_from_which_the_test_follows(world, arm):
    splits, target = splits_of(arm, world, domains=2), draw_world(1, world, 2).target
    texts = splits["train"]["prompt"] + splits["train"]["answer"]
    mentions = texts[texts.str.contains(f"[{target.operators}{target.values}]")]
    facts = dict(re.fullmatch(r"[_|]+(.\(.,.\))=(.)", text).groups() for text in mentions)
    assert len(facts) == 16
    for prompt, answer in splits["target"].itertuples(index=False):
        inner = re.search(r".\(.,.\)", prompt)[0]
        outer = prompt.strip("|=").replace(inner, facts[inner])
        assert answer == (
            f"{inner}={facts[inner]};{outer}={facts[outer]}" if arm.traced else facts[outer]
        )


def test_the_most_lessons_that_are_allowed_can_be_supplied():
    assert (splits_of(Arm.ATOMIC_PLACEBO, lessons=1000)["train"]["kind"] == "lesson").sum() == 1000


def edited(rows, row, **edits):
    rows = rows.copy()
    for column, edit in edits.items():
        rows.loc[row, column] = edit(rows.loc[row, column])
    return rows


def swapped_answers(real, placebo):
    other = (placebo["answer"][FIRST_LESSON:] != placebo["answer"][FIRST_LESSON]).idxmax()
    placebo.loc[[FIRST_LESSON, other], "answer"] = placebo["answer"][[other, FIRST_LESSON]].tolist()
    return placebo


def false_fact(real, placebo):
    """The same characters and answer, with the operands of a fact that does not commute swapped."""
    true = dict(zip(real["prompt"], real["answer"], strict=True))
    for row in range(FIRST_LESSON, len(placebo)):
        prompt = re.sub(r"(.),(.)\)=$", r"\2,\1)=", placebo["prompt"][row])
        if true[prompt[5:]] != placebo["answer"][row]:
            return edited(placebo, row, prompt=lambda _, prompt=prompt: prompt)


MISMATCHES = {
    "example counts": lambda real, placebo: placebo[:-1],
    "vocabulary": lambda real, placebo: edited(placebo, FIRST_LESSON, prompt=lambda p: "#" + p[1:]),
    "label counts": lambda real, placebo: edited(
        placebo, FIRST_LESSON, answer=lambda _: real["answer"][0]
    ),
    "facts": lambda real, placebo: edited(placebo, 0, prompt=lambda _: real["prompt"][1]),
    "lengths": lambda real, placebo: edited(placebo, FIRST_LESSON, prompt=lambda p: p[1:]),
    "answers": swapped_answers,
    "character multisets": lambda real, placebo: edited(
        placebo, FIRST_LESSON, prompt=lambda p: "(" + p[1:]
    ),
    "structure": lambda real, placebo: edited(
        placebo, FIRST_LESSON, prompt=lambda _: real["prompt"][FIRST_LESSON]
    ),
    "truth": false_fact,
}


@pytest.mark.parametrize("check", MISMATCHES)
def test_the_audit_catches_a_planted_mismatch(check):
    real, placebo = pair_of(Arm.SOURCE_STRUCTURE)
    with pytest.raises(AuditError, match=f"world 7, on {check}"):
        audit_curricula(7, real, MISMATCHES[check](real, placebo))


def test_the_audit_catches_a_traced_placebo_that_chains_or_cannot_be_copied():
    real, placebo = pair_of(Arm.WORKED_TRACES)
    row = len(real) - 1
    with pytest.raises(AuditError, match="on structure"):
        audit_curricula(0, real, edited(placebo, row, answer=lambda _: real["answer"][row]))
    with pytest.raises(AuditError, match="on copying"):
        audit_curricula(0, real, edited(placebo, row, prompt=lambda _: "|" * 13))


def test_the_audit_catches_a_test_expression_in_training():
    splits = splits_of(Arm.TARGET_STRUCTURE)
    leaked = edited(splits["train"], FIRST_LESSON, prompt=lambda _: splits["target"]["prompt"][5])
    with pytest.raises(AuditError, match="on test expressions"):
        audit_tests(0, leaked, [splits["target"]])


@pytest.mark.parametrize("key", BUDGET)
def test_the_audit_catches_unequal_or_unrecorded_budgets(key):
    record = dict.fromkeys(BUDGET, 1)
    audit_budgets(0, record, record)
    for pair in [(record, record | {key: 2}), (record | {key: None},) * 2]:
        with pytest.raises(AuditError, match=key.replace("_", " ")):
            audit_budgets(0, *pair)
