"""The matching interpreter: its kept prompts against a plain model, and what it decides."""

import json
import shutil
from types import SimpleNamespace

import pytest
import torch
from transformers import LlamaForCausalLM

from common.study import file_hash, write_record
from peer_experts.llama.pretrained import Pretrained
from peer_experts.recipe import MATCHING
from peer_experts.serving import decoding
from peer_experts.serving.answer import NOT_LISTED
from peer_experts.serving.directory import Directory, masked
from peer_experts.serving.few_shot import FewShot
from peer_experts.serving.graph import GraphWeights, StoredGraph
from peer_experts.serving.interpreter import Interpreter
from peer_experts.serving.matching import ColumnMatcher, heading_words, plain_words
from peer_experts.serving.subject import copied_subjects, without_directory


@pytest.mark.parametrize("in_flight", [1, 3])
def test_a_kept_prompt_gives_what_the_whole_text_gives(llama, monkeypatch, in_flight):
    monkeypatch.setattr(decoding, "PASS_NODES", 40)  # so that there are several batches
    monkeypatch.setattr(decoding, "BATCH_ROWS", 2)
    model, plain = Pretrained(str(llama)), LlamaForCausalLM.from_pretrained(llama)
    network, chat = GraphWeights.untuned(model, torch.float32).unsharded("cpu"), model.chat
    network.in_flight = in_flight
    prompt = FewShot(network, chat, "Name it.", ("Q", "A"), [("who", "name")])
    FewShot(network, chat, "Another prompt.", ("Q", "A"), [])
    opening = chat.prompts([[("user", "Name it.")]])[0]
    for cues in (["how"], ["where does X live", "where does X work", "why", "what town", "é"]):
        written = prompt.complete(cues, 3)
        scores = prompt.log_likelihoods((cue, text) for cue in cues for text in ("city", "a job"))
        for cue in cues:
            before = opening + chat.encode([f"Q: who\nA: name\nQ: {cue}\nA:"])[0]
            tokens = plain.generate(torch.tensor([before]), max_new_tokens=3, do_sample=False)
            assert written[cue] == chat.decode(tokens[0, len(before) :].tolist()).strip()
            for text in ("city", "a job"):
                line = chat.encode([f" {text}\n"])[0]
                logits = plain(torch.tensor([before + line])).logits[0, len(before) - 1 : -1]
                expected = logits.log_softmax(1)[range(len(line)), line].sum().item()
                assert scores[cue, text] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("question", "name", "wording"),
    [
        ("Where is  ANN based?", "Ann", "where is X based"),
        ("Does Joanna know Ann\u2019s job, and Ann?", "Ann", "does joanna know X's job, and X"),
        ("王小明住在哪里", "王小明", "X住在哪里"),
    ],
)
def test_the_name_is_masked_however_it_was_typed(question, name, wording):
    assert masked(question, name, "X") == wording


def test_a_heading_is_read_as_plain_words():
    assert {plain_words(h) for h in ("dateOfBirth", "DATE_OF_BIRTH", "Date of  birth")} == {
        "date of birth"
    }


@pytest.mark.parametrize(
    ("subject", "own_name", "fits", "outcome"),
    [
        ("ann", "home town", {}, "What is the Home_Town of Ann?"),
        ("ann", "residence", {"Home_Town": 2.0, "job": 1.0}, "What is the Home_Town of Ann?"),
        ("ann", "gender", {"Home_Town": -0.1}, NOT_LISTED),
        ("ann's sister", "home town", {}, NOT_LISTED),
    ],
)
def test_a_column_is_used_only_if_it_fits_and_the_subject_is_listed(
    weights, monkeypatch, subject, own_name, fits, outcome
):
    fields = ("Home_Town", "job")
    directory = Directory(
        name="crew", fields=fields, setting=MATCHING, answer_tokens=1, roster={"Ann": fields}
    )
    interpreter = Interpreter(weights.unsharded("cpu"), weights.chats, directory)
    monkeypatch.setattr(FewShot, "choose", lambda _, cues: dict.fromkeys(cues, subject))
    monkeypatch.setattr(FewShot, "complete", lambda _, cues, limit: dict.fromkeys(cues, own_name))
    monkeypatch.setattr(ColumnMatcher, "fits", lambda _, asked: dict.fromkeys(asked, fits))
    (answer,) = interpreter.interpret([f"where does {subject} live"])
    assert outcome in (answer.asked or answer.text)


def test_a_unit_is_no_part_of_a_heading_unless_it_sets_two_apart():
    headings = ("Height (cm)", "Cost [$]", "Phone (work)", "Mass (kg)", "Mass (lb)", "(%)")
    words = ["height", "cost", "phone (work)", "mass (kg)", "mass (lb)", "(%)"]
    assert [*heading_words({h: h for h in headings}).values()] == words


@pytest.mark.parametrize(
    ("question", "preferred", "person"),
    [
        ("leeds altitude?", ["leeds altitude", "leeds"], "Leeds"),
        ("leeds", ["leeds"], "Leeds"),
        ("Who took the sample B7?", ["the sample B7"], "B7"),
        ("How big is New Leeds?", ["New Leeds"], None),
        ("how big is new leeds", ["new leeds"], None),
        ("How heavy is the lid of B7?", ["the lid of B7"], None),
        ("Who made Portal 2?", ["Portal 2"], None),
        ("where is b7? use the portal directory", ["portal directory", "b7"], "B7"),
        ("Where is B7? See Stock.", ["Stock", "B7"], "B7"),
    ],
)
def test_a_kind_or_a_property_is_no_part_of_a_name_but_other_words_may_be(
    question, preferred, person
):
    roster = dict.fromkeys(("Leeds", "B7", "Portal"), ())
    directory = Directory(name="stock", fields=(), setting=MATCHING, answer_tokens=1, roster=roster)
    model = SimpleNamespace(
        choose=lambda choices: {question: next(s for s in preferred if s in choices[question])}
    )
    subject = copied_subjects(model, directory, [question])[question]
    assert directory.person(subject, question) == person


@pytest.mark.parametrize(
    ("question", "own_name", "field"),
    [
        ("what does X earn", "salary", "salary"),
        ("what does X's boss earn", "salary", None),
        ("what is the salary of the manager of X", "salary", None),
        ("what does X's first wife earn", "salary", None),
        ("what does X's wife do", "wife's job", "wife's job"),
        ("what is X's boss called", "manager", "manager"),
        ("what is X's mother tongue", "language", "language"),
    ],
)
def test_a_question_about_a_relation_gets_no_value_of_the_subjects_own(
    weights, monkeypatch, question, own_name, field
):
    names = {question: own_name, "who is X's boss": "manager", "who is X's manager": "manager"}
    headings = {heading: heading for heading in ("salary", "manager", "wife's job", "language")}
    matcher = ColumnMatcher(weights.unsharded("cpu"), weights.chats["interpreter"], headings)
    monkeypatch.setattr(matcher, "properties", lambda asked: {q: names.get(q, "?") for q in asked})
    monkeypatch.setattr(matcher, "fits", lambda asked: {q: {} for q in asked})
    assert matcher.match([question])[question].field == field


def test_a_graph_taught_with_a_stored_prompt_opens_with_the_matching_interpreter(graph, tmp_path):
    folder = shutil.copytree(graph, tmp_path / "graph")
    path, record = folder / "directory.json", StoredGraph(graph).record
    assert StoredGraph(graph).chats_and_directory()[1].setting == "original/repeated"
    stored = json.loads(path.read_text()) | {"aliases": ["directory"], "roster": {"Al": ["city"]}}
    path.unlink(), (folder / "graph.json").unlink()
    path.write_text(json.dumps(stored))
    files = record["files"] | {path.name: file_hash(path)}
    write_record(folder / "graph.json", {"files": files, "parameters": record["parameters"]})
    directory = StoredGraph(folder).chats_and_directory()[1]
    assert (directory.setting, directory.roster) == (MATCHING, {"Al": ("city",)})


@pytest.mark.parametrize(
    ("question", "rest"),
    [
        ("According to the Crew (A) directory: job of Ada?", "job of Ada?"),
        ("job ada please check the crew (a) directory.", "job ada"),
        ("In the Crew (A) directory, which town is Ada in?", "which town is Ada in?"),
        ("Ada. Give her job from the Crew (A) directory.", "Ada. Give her job"),
        ("I am reading the Crew (A) directory.  What does Ada use?", "What does Ada use?"),
        ("Ada's job, says the Crew (A) directory: what is it?", None),
        ("Salary as per the Crew (A) directory: Ada", None),
        ("What is in the Crew (A) directory of Ada?", None),
        ("What is Ada's job in the Crew (A) directory's records?", None),
        ("Look for Ada in the Crew (A) directory. Job?", "Look for Ada. Job?"),
    ],
)
def test_words_about_where_to_look_are_no_part_of_the_question(question, rest):
    directory = Directory(
        name="Crew (A)", fields=(), setting=MATCHING, answer_tokens=1, roster={"Ada": ()}
    )
    assert without_directory(question, directory) == (rest or question)
