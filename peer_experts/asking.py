"""The input and output of `peer-experts ask`. Answers are printed as soon as they are known."""

import dataclasses
import io
import json
import queue
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from common.study import UsageError
from peer_experts.serving.answer import MAX_CHARACTERS, Answer

AT_ONCE = 64  # the most questions that are answered together
MAX_BYTES = 16 << 20  # of a file of questions
ROUTES = {
    "parent": "parent alone: the question names neither the directory nor anyone in it",
    "expert": "interpreter, then expert",
    "declined": "interpreter, then declined",
    "refused": "none",
}


class Questions:
    """Those given, or else the lines of `file`, or else (as for "-") those of standard input."""

    def __init__(self, given: Sequence[str], file: Path | None) -> None:
        self._listed: Sequence[str] | None = None
        if file and str(file) != "-":
            self._listed = _read(file)
        elif given and [*given] != ["-"]:
            self._listed = given
        self.total = None if self._listed is None else len(self._listed)
        self.from_arguments = self._listed is given

    def groups(self) -> Iterator[Sequence[str]]:
        """As many questions as have arrived, up to `AT_ONCE`. It waits only when there is none."""
        if self._listed is not None:
            yield from (self._listed[n : n + AT_ONCE] for n in range(0, len(self._listed), AT_ONCE))
            return
        if sys.stdin.isatty():
            print("Type a question on each line. Ctrl-D ends.", file=sys.stderr)
        arrived: queue.Queue[str | UsageError | None] = queue.Queue(4 * AT_ONCE)
        threading.Thread(target=_read_input, args=(arrived,), daemon=True).start()
        group: list[str] = []
        while isinstance(line := arrived.get(), str):
            group += _questions_in(line)
            if group and (len(group) >= AT_ONCE or arrived.empty()):
                yield group
                group = []
        if group:
            yield group
        if line:
            raise line


def _read(file: Path) -> list[str]:
    try:
        with file.open("rb") as source:
            content = source.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise UsageError(f"{file} is larger than the limit of {MAX_BYTES >> 20} MB.")
        questions = _questions_in(content.decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    if not questions:
        raise UsageError(f"{file} holds no question.")
    return questions


def _read_input(arrived: queue.Queue[str | UsageError | None]) -> None:
    # With no buffered reader, this thread holds no lock that Python would wait for at exit.
    source: Any = io.FileIO(sys.stdin.fileno(), closefd=False)
    try:
        for line in io.TextIOWrapper(source, "utf-8-sig"):
            arrived.put(line)
        arrived.put(None)
    except UnicodeDecodeError:
        arrived.put(UsageError("Standard input is not UTF-8 text."))


def _questions_in(text: str) -> list[str]:
    return [line.strip() for line in io.StringIO(text, newline=None) if line.strip()]


def answer_all(
    answer: Callable[[Sequence[str]], list[Answer]], questions: Questions, form: str
) -> None:
    """Print the answers as `text`, as one `json` list, or as `jsonl`.

    A line that is too long is refused in its place, so that the other answers are not lost.
    """
    show, between = _FORMS[form]
    done = 0
    for group in questions.groups():
        usable = [q for q in group if len(q) <= MAX_CHARACTERS or questions.from_arguments]
        answers = dict(zip(usable, answer(usable), strict=True))
        for question in group:
            lead = between if done else "[\n" * (form == "json")
            print(lead + show(answers.get(question) or _refused(question)), end="", flush=True)
            done += 1
        if len(group) == AT_ONCE or (questions.total or 0) > AT_ONCE:
            of_total = f" of {questions.total:,}" if questions.total else ""
            print(f"{done:,}{of_total} questions answered", file=sys.stderr)
    if form == "json":
        print("\n]" if done else "[]")


def _refused(question: str) -> Answer:
    return Answer(question[:80], "refused", f"a question has at most {MAX_CHARACTERS:,} characters")


def _as_dict(answer: Answer) -> dict[str, Any]:
    from peer_experts.data.lessons import answer_value

    value = answer_value(answer.text) if answer.route == "expert" else None
    fields = {k: v for k, v in dataclasses.asdict(answer).items() if k != "tokens"}
    return fields | {"answer": answer.text if value is None else value}


def _as_json(answer: Answer) -> str:
    return json.dumps(_as_dict(answer), ensure_ascii=False)


def _as_text(answer: Answer) -> str:
    fields = _as_dict(answer) | {"route": ROUTES[answer.route]}
    if answer.fault:
        fields["interpretation"] += f"  ({'not used: ' * (answer.route == 'expert')}{answer.fault})"
    keys = ("question", "route", "interpretation", "answer")
    return "".join(f"{key:<16}{fields[key]}\n" for key in keys if fields[key] != "")


# How each form shows an answer, and what it puts between two.
_FORMS: dict[str, tuple[Callable[[Answer], str], str]] = {
    "text": (_as_text, "\n"),
    "json": (_as_json, ",\n"),
    "jsonl": (lambda answer: _as_json(answer) + "\n", ""),
}
