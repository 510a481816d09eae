import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.errors import WithheldError
from common.experiment.library import experiment
from owner_field.curriculum import curriculum_rows
from owner_field.examples import NEVER_COPIED, extrapolates
from owner_field.generate import generate
from owner_field.leakage import check_owners, check_prompts
from owner_field.rules import Numbers

FORM = r"Record owner=(NODE_.); status=(\w+); id=(\d+)\. Return only the owner\."


def lessons(*arguments, **changes):
    fixed = (
        "seed=0",
        "foundation=narrow",
        "condition=symbolic",
        "coverage=64",
        "foundation.data.examples=200",
    )
    grid = experiment("experiment=owner_field/paper", *fixed, *arguments)
    return grid.cells[-1].recipe.dataset().model_copy(update=changes)


def splits_of(*arguments, **changes):
    return {
        name: split.rows for name, split in generate(lessons(*arguments, **changes)).splits.items()
    }


@pytest.mark.slow
@given(st.integers(0, 2**32), st.booleans(), st.integers(1, 200))
def test_hidden_examples_have_new_owners_and_new_combinations(seed, sealed, coverage):
    splits = splits_of(seed=seed, sealed_seed=seed + (not sealed), coverage=coverage)
    taught, hidden = (
        splits[name]["prompt"].str.extract(FORM) for name in ("acquisition", "hidden")
    )
    assert (len(taught), len(hidden), len(splits["retention"])) == (coverage, 16, 12)
    assert set(taught[0]) == {f"NODE_{c}" for c in "ABCDEFGH"[:coverage]}
    assert set(hidden[0]) == {f"NODE_{c}" for c in ("IJKLMNOP" if sealed else "QRSTUVWX")}
    assert set(taught[1] + taught[2]).isdisjoint(hidden[1] + hidden[2])
    assert hidden[0].tolist() == splits["hidden"]["answer"].tolist()


def test_the_ladder_is_nested_and_shares_its_tests():
    small, large = splits_of("coverage=8"), splits_of()
    assert small["acquisition"].equals(large["acquisition"][:8])
    assert all(small[name].equals(large[name]) for name in ("hidden", "retention"))


def test_the_two_curricula_differ_only_in_the_copy_family():
    narrow, broad = (
        curriculum_rows(lessons(f"foundation={name}").curriculum) for name in ("narrow", "broad")
    )
    assert (
        narrow.query("family != 'copy'").values.tolist()
        == broad.query("family != 'copy'").values.tolist()
    )
    assert set("".join(narrow.query("family == 'copy'")["answer"])) == set("abcdefgh")
    assert len(set("".join(broad.query("family == 'copy'")["answer"]))) == 62


def test_no_fork_replays_a_retention_item():
    splits = splits_of("condition=replay")
    assert len(splits["replay"]) > 500
    assert set(splits["replay"]["prompt"]).isdisjoint(splits["retention"]["prompt"])


def test_the_hard_set_has_each_difficulty_and_bytes_that_no_training_holds():
    splits = splits_of("foundation=lookup", "condition=replay", "data.hard=50")
    hard = dict(iter(splits["hard"].groupby("difficulty")))
    assert hard["longer"]["answer"].str.len().min() >= 8
    assert not hard["reordered"]["prompt"].str.fullmatch(FORM).any()
    assert all(f"owner={a}" in p for p, a in splits["hard"][["prompt", "answer"]].values)
    new = {answer[-1] for answer in hard["new_bytes"]["answer"]}
    assert new == set(NEVER_COPIED["hidden"])
    assert new.isdisjoint("".join(pd.concat([splits["replay"], splits["acquisition"]])["prompt"]))


@pytest.mark.parametrize(
    "arguments", [["condition=arithmetic"], ["condition=arithmetic_small", "coverage=8"]]
)
def test_both_arithmetic_benchmarks_are_extrapolation(arguments):
    generated = generate(lessons(*arguments))
    assert generated.evidence == {"extrapolation": True}
    for split in ("acquisition", "hidden"):
        for prompt, answer in generated.splits[split].rows.values:
            assert int(re.search(r"\d+", prompt)[0]) ** 2 == int(answer)


def test_a_test_inside_the_taught_range_is_no_extrapolation_and_a_leak():
    outside = lessons("condition=arithmetic")
    inside = outside.model_copy(
        update={
            "squares": outside.squares.model_copy(update={"hidden": Numbers(first=70, last=80)})
        }
    )
    assert not extrapolates(inside)
    with pytest.raises(WithheldError, match="in 'hidden' and in 'acquisition'"):
        generate(inside)


@pytest.mark.parametrize(
    "disguise", [str, str.upper, lambda text: text.replace(" ", " \t ").replace("=", " = ")]
)
@pytest.mark.parametrize(
    ("source", "target", "fault"),
    [
        ("acquisition", "acquisition", "twice in 'acquisition'"),
        ("hidden", "hidden", "twice in 'hidden'"),
        ("hidden", "acquisition", "in 'hidden' and in 'acquisition'"),
        ("acquisition", "curriculum", "in 'acquisition' and in the Foundation's curriculum"),
        ("hidden", "curriculum", "in 'hidden' and in the Foundation's curriculum"),
    ],
)
def test_each_check_catches_a_planted_prompt_in_any_case_or_spacing(
    source, target, fault, disguise
):
    splits = splits_of() | {"curriculum": curriculum_rows(lessons().curriculum)}
    check_prompts(splits, splits["curriculum"])
    leak = splits[source].head(1)
    splits[target] = pd.concat([splits[target], leak.assign(prompt=leak["prompt"].map(disguise))])
    with pytest.raises(WithheldError, match=fault):
        check_prompts(splits, splits["curriculum"])


def test_a_hidden_owner_in_any_training_text_is_caught():
    with pytest.raises(WithheldError, match="'NODE_I' stands in the curriculum"):
        check_owners(
            ["NODE_I"],
            {"the curriculum": pd.DataFrame({"prompt": ["Copy node _i."], "answer": ["x"]})},
        )
    with pytest.raises(WithheldError, match="'NODE_I' stands in an acquisition example"):
        generate(lessons("data.rule.symbols.train=[A,i]"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        (
            ["condition=arithmetic", "coverage=65"],
            "coverage=65 is more than the condition arithmetic can supply; the limit is 64",
        ),
        (["data.rule.fields.id.last=101", "coverage=33"], "the limit is 32"),
        (["data.rule.answer=name"], "no place for the answer"),
        (["data.rule.template='{owner} {colour}'"], "{colour}, which is not among the fields"),
        (["data.rule.symbols.train=[A,I]"], "'I' is listed twice"),
        (["data.inspected=64"], "needs development owners"),
        (["trainer.validate_every=40"], "never reaches 300"),
    ],
)
def test_what_a_rule_cannot_supply_is_refused_before_any_work(lab, arguments, fault):
    assert (
        fault
        in lab(
            "run", "experiment=owner_field/paper", "condition=symbolic", *arguments, status=2
        ).err
    )
    assert not lab.root.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("argument", "fault"),
    [("data.hard=5000", "the limit is 3584"), ("data.inspected=8", "4 examples of each")],
)
def test_too_many_hard_examples_or_too_few_inspected_ones_train_nothing(lab, argument, fault):
    line = ("experiment=owner_field/paper", "data.seed=1", "condition=symbolic", argument)
    assert fault in lab("run", "hydra/launcher=basic", *line, status=2).err
    assert not (lab.root / "runs").exists()
