import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from common.errors import UsageError
from peer_experts.data.people import VALUES
from peer_experts.serving import decoding
from peer_experts.serving.answer import NOT_LEARNED, NOT_LISTED
from peer_experts.serving.answering import Answerer
from peer_experts.serving.grammar import GuidedGeneration, name_and_field, spans
from peer_experts.serving.interpretation import conversation
from peer_experts.serving.shard import Route
from tests.peer_experts.conftest import QUESTIONS, recipe_of

RIGHT = '{"name": "Orla Pellam", "field": "city"}'
TRAINED = "Larkspur directory. What is the city of Orla Pellam?"


@pytest.fixture
def answer(weights, directory, monkeypatch):
    """With an interpreter that says what it is told to, and the real expert and parent."""
    generate = decoding.generate

    def ask(question, output, **changes):
        def scripted(network, route, generations, *_):
            for generation in generations if route is Route.INTERPRETER else ():
                generation.generated = weights.chats["interpreter"].encode([output])[0]
            generate(network, route, [] if route is Route.INTERPRETER else generations)

        monkeypatch.setattr(decoding, "generate", scripted)
        changed = type(directory)(**dict(directory) | changes)
        return Answerer(weights.unsharded("cpu"), weights.chats, changed).answer([question], 2)[0]

    return ask


def test_a_valid_interpretation_rewrites_the_question(answer):
    result = answer(QUESTIONS[0], RIGHT)
    assert (result.route, result.asked, result.fault) == ("expert", TRAINED, "")


@pytest.mark.parametrize(
    ("output", "fault"),
    [
        ("Orla lives in Riga.", "not JSON"),
        (RIGHT[:-1], "not JSON"),
        (RIGHT + " Done.", "not JSON"),
        ('[["name", "Orla Pellam"], ["field", "city"]]', "keys"),
        ('{"name": "Orla Pellam"}', "keys"),
        ('{"name": "Orla Pellam", "field": "city", "answer": "Riga"}', "keys"),
        ('{"name": "Orla Pellam", "field": "hobby", "field": "city"}', "keys"),
        ('{"name": "Orla Pellam", "field": "age"}', "field"),
        ('{"name": "Orla Pellam", "field": ["city"]}', "field"),
        ('{"name": "Renko Ivers", "field": "city"}', "name"),
        ('{"name": "orla pellam", "field": "city"}', "name"),
        ('{"name": " ", "field": "city"}', "name"),
        ('{"name": 3, "field": "city"}', "name"),
    ],
)
def test_an_invalid_interpretation_leaves_the_question_as_it_came(answer, output, fault):
    result = answer(QUESTIONS[0], output)
    assert (result.route, result.asked) == ("expert", QUESTIONS[0])
    assert fault in result.fault


def test_a_question_that_does_not_name_the_directory_runs_on_the_parent_alone(answer):
    result = answer("Where does Orla Pellam grow larkspurs?", RIGHT)
    assert (result.route, result.interpretation) == ("parent", "")


@pytest.mark.parametrize("question", [" ", "x" * 4001])
def test_an_empty_or_endless_question_is_refused(answer, question):
    with pytest.raises(UsageError, match="1 to 4,000 characters"):
        answer(question, RIGHT)


@pytest.mark.parametrize(
    ("question", "name", "field", "outcome"),
    [
        ("Where does Orla Pellam live?", "Orla Pellam", "city", "city of Orla Pellam"),
        ("What is ORLA  PELLAM's city?", "ORLA  PELLAM's", "city", "city of Orla Pellam"),
        ("Where does Orla Pellam live?", "Orla", "city", "city of Orla Pellam"),
        ("Where does Orla live?", "Orla", "city", "city of Orla?"),
        ("王小明住在哪里", "王小明", "city", "city of 王小明"),
        ("Larkspur: where does Orla Ivers live?", "Orla Ivers", "city", NOT_LISTED),
        ("Larkspur: where does Orlando live?", "Orlando", "city", NOT_LISTED),
        ("How old is Orla Pellam?", "Orla Pellam", "other", NOT_LISTED),
        ("What does Orla Pellam play?", "Orla Pellam", "instrument", NOT_LISTED),
        ("What is the hobby of Orla Pellam?", "Orla Pellam", "hobby", NOT_LEARNED),
    ],
)
def test_a_guided_graph_asks_only_what_it_holds(answer, question, name, field, outcome):
    result = answer(
        question,
        json.dumps({"name": name, "field": field}),
        reading=recipe_of("improved").graph.reading,
        roster={"Orla Pellam": ("city", "hobby"), "Orla": ("city",), "王小明": ("city",)},
        unlearned=(("Orla Pellam", "hobby"),),
    )
    assert outcome in (result.asked if result.route == "expert" else result.text)


@pytest.mark.parametrize(
    ("question", "span", "person"),
    [
        ("Joanna asks where Ann lives.", "Ann", "Ann"),
        ("Ann Lee asks where Ann lives.", "Ann", "Ann"),
        ("Ann Lee asks where Lee lives.", "Lee", None),
        ("Where is Joe's?", "Joe's", "Joe's"),
        ("Who made C#?", "C#", None),
        ("Who made C#?", "C", None),
        ("रामू कहाँ है", "रामू", None),
        ("राम कहाँ है", "राम", "राम"),
    ],
)
def test_a_name_is_not_taken_for_one_that_resembles_it(directory, question, span, person):
    roster = dict.fromkeys(["Ann", "Joanna", "Ann Lee", "Joe", "Joe's", "C", "राम"], ())
    assert type(directory)(**dict(directory) | {"roster": roster}).person(span, question) == person


@given(question=st.text(min_size=1, max_size=30), seed=st.integers(0, 99))
def test_whatever_the_logits_the_grammar_gives_a_span_and_a_field(weights, question, seed):
    chat, fields = weights.chats["parent"], ["city", "city hall", 'a "b"', "année"]
    generation = GuidedGeneration([0], name_and_field(chat, [*spans(question), question], fields))
    generator = torch.Generator().manual_seed(seed)
    while generation.choose(0, torch.randn(len(chat.tokenizer), generator=generator)):
        pass
    generated = json.loads(chat.decode(generation.generated))
    assert generated["name"] in question
    assert generated["field"] in fields
    assert len(generation.generated) <= generation.limit


@pytest.mark.parametrize("name", ["paper", "improved"])
def test_the_interpreters_prompt_holds_no_fact_and_can_repeat_its_instruction(name):
    reading = recipe_of(name).graph.reading
    once, repeated = (conversation(reading, 'Say "hi"', again) for again in (False, True))
    assert once[-1] == ("user", r'"Say \"hi\""')
    assert repeated[-1][1].endswith(reading.instruction)
    words = {word.strip('".,?()') for _, text in once for word in text.split()}
    assert words.isdisjoint(" ".join(VALUES.values()).split())


def test_the_inline_layout_holds_the_same_words_in_one_message():
    reading = recipe_of("paper").graph.reading
    ((role, message),) = conversation(reading, "Why?", True, inline=True)
    assert role == "user"
    assert all(text in message for _, text in conversation(reading, "Why?", True))
