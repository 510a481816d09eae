import json
import os
import sys

import pytest

from common.errors import UsageError
from peer_experts import asking
from peer_experts.asking import Questions, answer_all
from peer_experts.serving.answer import Answer


def echo(questions):
    return [Answer(question, "parent", question.upper()) for question in questions]


@pytest.fixture
def typed(monkeypatch):
    """Writes to standard input."""
    reading, writing = os.pipe()
    with open(reading) as stdin, open(writing, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        yield pipe


def test_a_file_as_editors_save_it_is_answered_in_order_with_progress(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(asking, "AT_ONCE", 2)
    file = tmp_path / "questions.txt"
    file.write_bytes(("\ufeffa\r\n\r\n é \r\n" + "x" * 4001 + "\ra").encode())
    answer_all(echo, Questions([], file), "json")
    out, err = capsys.readouterr()
    assert [a["answer"] for a in json.loads(out) if a["route"] != "refused"] == ["A", "É", "A"]
    assert json.loads(out)[2]["route"] == "refused"
    assert err.splitlines() == ["2 of 4 questions answered", "4 of 4 questions answered"]


@pytest.mark.parametrize(
    ("content", "message"), [(None, "Cannot read"), (b"\n", "no question"), (b"\xe9", "not UTF-8")]
)
def test_a_bad_file_is_named_before_any_owner_starts(tmp_path, content, message):
    if content:
        (tmp_path / "q.txt").write_bytes(content)
    with pytest.raises(UsageError, match=message):
        Questions([], tmp_path / "q.txt")


def test_each_line_of_standard_input_is_answered_before_the_next_is_typed(typed, capsys):
    def answer_then_type(questions):
        if questions == ["one"]:
            typed.write(b"two")
            typed.close()
        return echo(questions)

    typed.write(b"one\n\n")
    answer_all(answer_then_type, Questions([], None), "jsonl")
    lines = capsys.readouterr().out.splitlines()
    assert [json.loads(line)["answer"] for line in lines] == ["ONE", "TWO"]
