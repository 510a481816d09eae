"""What a graph knows of its directory outside the weights. It holds no value of any fact."""

import unicodedata
from functools import cached_property

from common.study import Settings
from peer_experts.recipe import Reading, Setting

SUFFIXES = "#+"  # belong to the word before them, as in C# and C++


def folded(text: str) -> str:
    """Blind to case, spacing, the kind of apostrophe and how an accent was typed."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\u2019", "'").casefold().split())


def mentions(question: str, name: str) -> bool:
    """Both are folded. In a script with no case, such as Chinese, words need no space between."""

    def joined(pair: str) -> bool:
        if len(pair) < 2:
            return False
        first, second = (c.islower() or c.isdigit() for c in pair)
        accent = unicodedata.category(pair[1]).startswith("M")
        return accent or (first and (second or pair[1] in SUFFIXES))

    start = question.find(name)
    while start >= 0:
        end = start + len(name)
        if not (joined(question[start - 1 : start + 1]) or joined(question[end - 1 : end + 1])):
            return True
        start = question.find(name, start + 1)
    return False


class Directory(Settings):
    name: str
    aliases: tuple[str, ...] = ()
    fields: tuple[str, ...]
    reading: Reading
    setting: Setting
    answer_tokens: int
    # Only a guided graph has these: each person's fields, and those that the expert did not learn.
    roster: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    unlearned: tuple[tuple[str, str], ...] = ()

    @cached_property
    def _by_folded(self) -> dict[str, str]:
        return {folded(name): name for name in self.roster}

    def people_in(self, question: str) -> list[str]:
        text = folded(question)
        return [
            name for key, name in self._by_folded.items() if key in text and mentions(text, key)
        ]

    def concerns(self, question: str) -> bool:
        """The route: the question names the directory, or someone on its roster."""
        text, names = folded(question), (self.name, *self.aliases)
        return any(mentions(text, folded(name)) for name in names) or bool(self.people_in(question))

    def person(self, span: str, question: str) -> str | None:
        """Whom the interpreter's span means. It may have been cut short of the whole name."""
        rest, part = folded(question), folded(span)
        if part not in self._by_folded:
            part = part.removesuffix("'s")
        holding = [name for name in self.people_in(question) if mentions(folded(name), part)]
        longer = sorted((name for name in holding if folded(name) != part), key=len)
        for name in longer:
            rest = rest.replace(folded(name), " ")
        if mentions(rest, part):  # it also stands on its own
            return self._by_folded.get(part)
        return longer[-1] if longer else None
