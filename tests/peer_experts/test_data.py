import json
import re

import pytest

from common.errors import UsageError, WithheldError
from peer_experts.data import wordings
from peer_experts.data.lessons import FORMS, answer_value
from peer_experts.data.people import directory
from peer_experts.data.skills import skill_rows
from peer_experts.generate import generate
from tests.peer_experts.conftest import recipe_of

CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


def splits_of(recipe):
    return {name: split.rows for name, split in generate(recipe.dataset()).splits.items()}


def test_the_directory_and_its_lessons_have_the_published_sizes():
    recipe = recipe_of("paper")
    facts = directory(recipe.directory)
    assert facts.shape == (160, 4)
    assert all(facts[field].value_counts().tolist() == [5] * 32 for field in facts)
    while recipe.condition != "expert":
        recipe = recipe.parent()
    lessons = splits_of(recipe)
    assert lessons["questions"]["prompt"].nunique() == 160 * 4 * 8
    assert len(lessons["narratives"]) == 160 * 4
    for row in lessons["questions"].sample(50, random_state=0).itertuples():
        assert answer_value(row.answer) == facts.loc[row.name, row.field]
        assert row.name in row.prompt


def test_each_final_has_wordings_of_its_own_that_no_development_data_shows():
    plans = {name: splits_of(recipe_of(name)) for name in ("quick", "paper", "improved")}
    sealed = [set(splits["final"]["wording"]) for splits in plans.values()]
    known = [splits["final"].query("kind == 'known'") for splits in plans.values()]
    assert [(rows["question"].nunique(), rows["wording"].nunique()) for rows in known] == [
        (128, 8),
        (1024, 8),
        (1024, 64),
    ]
    exposed = {w for field in wordings.QUESTIONS for w in wordings.pool(field, "exposed")}
    assert sum(map(len, [*sealed, exposed])) == len(exposed.union(*sealed))
    shown = [splits[split] for splits in plans.values() for split in ("probe", "development")]
    shown.append(splits_of(recipe_of("improved", "data.seed=1"))["final"])
    assert all(set(rows["wording"]) <= exposed for rows in shown)
    strangers = plans["improved"]["final"].query("kind == 'unknown_person'")["name"]
    assert len(strangers) == 64
    assert not strangers.isin(plans["improved"]["people"]["name"]).any()


@pytest.mark.slow
def test_the_typed_final_is_fresh_and_no_baseline_or_comparison_sees_it():
    final = splits_of(recipe_of("typed"))["final"].query("kind == 'known'")
    assert (final["question"].nunique(), final["wording"].nunique()) == (1024, 64)
    assert final["question"].str.islower().any()

    def questions(*pools):
        dealt = (wordings.dealt(field, name) for field in wordings.QUESTIONS for name in pools)
        return {question.lower() for some in dealt for _, question in some}

    assert questions("typed").isdisjoint(questions("typed_exposed", "exposed", *wordings.SEALED))
    exposed = {w for field in wordings.QUESTIONS for w in wordings.pool(field, "typed_exposed")}
    for name in ("typed", "methods"):
        assert set(splits_of(recipe_of(name))["development"]["wording"]) == exposed


def test_other_questions_in_the_same_sealed_wordings_spend_the_same():
    reseeded = recipe_of("quick", "data.seed=1", "data.sealed_seed=1", "data.final.people=3")
    one, other = (generate(recipe.dataset()).evidence for recipe in (recipe_of("quick"), reseeded))
    assert one["final"] != other["final"]
    assert one["spends"] == other["spends"]


def test_no_stage_before_the_final_is_given_its_questions():
    assert "final" not in splits_of(recipe_of("paper").parent())


def test_a_final_question_that_was_trained_on_is_caught(monkeypatch):
    leaked = FORMS[3].replace("{field}", "CITY").replace(" ", "  ")
    real = wordings.pool
    monkeypatch.setattr(
        "peer_experts.data.questions.pool",
        lambda field, name: [leaked] * 2 if name == "paper" else real(field, name),
    )
    with pytest.raises(WithheldError, match="was trained on or asked before"):
        splits_of(recipe_of("paper"))


def test_each_skills_answer_follows_from_its_records():
    for skill, prompt, answer in skill_rows(0, "practice", 20).to_numpy():
        text, question = prompt.split("\n")
        records, word = json.loads(text), re.findall(r"\w+", question)[-1]
        expected = {
            "look_up": next((r["amount"] for r in records if r["id"] == word), None),
            "filter": [r["id"] for r in records if r["status"] == word],
            "total": sum(r["amount"] for r in records),
            "top_two": [r["id"] for r in sorted(records, key=lambda r: r["amount"])[:-3:-1]],
        }
        assert answer_value(answer) == expected[skill]


def test_a_users_conversations_are_replayed_and_name_the_runs(tmp_path):
    recipes = []
    for word in ("Hi", "Yo"):
        lines = [
            {"messages": [{"role": "User", "content": f"{word} {n}"}, CHAT[1]]} for n in range(8)
        ]
        (tmp_path / "chats.jsonl").write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, lines)))
        spelt = f"{tmp_path}/chats.jsonl"
        recipes.append(recipe_of("quick", f"practice.file={spelt}", f"seed={len(recipes)}"))
    assert recipes[0].practice.file.sha256 != recipes[1].practice.file.sha256
    with pytest.raises(UsageError, match="has changed"):
        splits_of(recipes[0])
    retained = splits_of(recipes[1])["conversations"]["prompt"]
    practised = generate(recipes[1].practice).splits["conversations"].rows["prompt"]
    assert (len(retained), len({*retained, *practised})) == (2, 8)


@pytest.mark.parametrize("line", ["{", '{"messages": []}', json.dumps({"messages": CHAT[::-1]})])
def test_a_bad_conversation_is_refused_by_line(tmp_path, line):
    (tmp_path / "chats.jsonl").write_text(json.dumps({"messages": CHAT}) + f"\n{line}\n")
    with pytest.raises(UsageError, match="line 2"):
        splits_of(recipe_of("quick", f"practice.file={tmp_path}/chats.jsonl"))
