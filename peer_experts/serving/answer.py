"""A graph's answer to one question, with the steps that led to it."""

from dataclasses import dataclass

MAX_CHARACTERS = 4_000  # of a question
NOT_LISTED = "not in the directory"
NOT_LEARNED = "in the table, but the expert did not learn it"


@dataclass(frozen=True)
class Answer:
    question: str
    route: str  # `parent`, `expert`, or `declined`
    text: str
    asked: str = ""  # what the answering model was given
    interpretation: str = ""  # as the interpreter wrote it
    name: str = ""
    field: str = ""
    fault: str = ""  # why the question was not rewritten
    tokens: tuple[int, ...] = ()  # of the interpretation, then of the answer
