"""What a graph knows of its directory besides the weights: names and fields, but no values."""

import unicodedata
from collections.abc import Iterator
from functools import cached_property

from common.study import Settings
from peer_experts.recipe import InterpreterPrompt, InterpreterSetting

SUFFIXES = "#+"  # belong to the word before them, as in C# and C++


def folded(text: str) -> str:
    """A form for comparing text that ignores case, spacing, and how `'` and accents were typed."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\u2019", "'").casefold().split())


def mentions(question: str, name: str) -> bool:
    """Whether `name` occurs in `question` as whole words. Both must already be folded."""
    return next(occurrences(question, name), None) is not None


def masked(question: str, name: str, mask: str) -> str:
    """The folded question, with `mask` in place of the name and without its last punctuation."""
    question, name = folded(question), folded(name)
    for start in reversed([*occurrences(question, name)]):
        question = question[:start] + mask + question[start + len(name) :]
    return question.rstrip("?. ")


def occurrences(question: str, name: str) -> Iterator[int]:
    """Each place at which `name` starts in `question` as whole words. Both must already be folded.

    In a script without case, such as Chinese, words need no space between them.
    """

    def joined(pair: str) -> bool:
        if len(pair) < 2:
            return False
        first, second = (c.islower() or c.isdigit() for c in pair)
        accent = unicodedata.category(pair[1]).startswith("M")
        return accent or (first and (second or pair[1] in SUFFIXES))

    start = question.find(name)
    while start >= 0:
        end = start + len(name)
        whole = not (joined(question[start - 1 : start + 1]) or joined(question[end - 1 : end + 1]))
        if whole:
            yield start
        start = question.find(name, max(end, start + 1) if whole else start + 1)


class Directory(Settings):
    """The contents of a graph's `directory.json`."""

    name: str
    aliases: tuple[str, ...] = ()
    fields: tuple[str, ...]
    headings: dict[str, str] = {}  # noqa: RUF012  # where matching reads a field by other words
    reading: InterpreterPrompt | None = None  # The matching interpreter needs none.
    setting: InterpreterSetting
    answer_tokens: int
    # Only a graph that declines questions has these two: each person's fields, and the
    # (person, field) pairs that the expert failed to learn.
    roster: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    unlearned: tuple[tuple[str, str], ...] = ()

    @cached_property
    def _by_folded(self) -> dict[str, str]:
        return {folded(name): name for name in self.roster}

    def people_in(self, question: str) -> list[str]:
        """The names on the roster that the question mentions."""
        folded_question = folded(question)
        return [
            name
            for key, name in self._by_folded.items()
            if key in folded_question and mentions(folded_question, key)
        ]

    def is_named_in(self, question: str) -> bool:
        """Whether the question names the directory or someone in it, and so is for the expert."""
        folded_question, names = folded(question), (self.name, *self.aliases)
        return any(mentions(folded_question, folded(name)) for name in names) or bool(
            self.people_in(question)
        )

    def person(self, span: str, question: str) -> str | None:
        """The person on the roster whom the interpreter's `span` means, if any.

        The span may be only a part of the name that the question gives.
        """
        rest, key = folded(question), folded(span)
        if key not in self._by_folded:
            key = key.removesuffix("'s")
        containing = [name for name in self.people_in(question) if mentions(folded(name), key)]
        longer = sorted((name for name in containing if folded(name) != key), key=len)
        for name in longer:
            rest = rest.replace(folded(name), " ")
        if mentions(rest, key):  # The span also occurs outside the longer names.
            return self._by_folded.get(key)
        return longer[-1] if longer else None
