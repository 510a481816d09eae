"""Decoding an interpretation under its grammar: a span of the question, then one of the fields."""

import itertools
import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from torch import Tensor

from peer_experts.chat import Chat
from peer_experts.directory import SUFFIXES

MAX_WORDS = 6  # in a span


def spans(question: str) -> Iterator[str]:
    """Each run of whole words, as it was written."""
    words, start = [], 0
    for is_word, characters in itertools.groupby(question, _in_a_word):
        end = start + len([*characters])
        if is_word:
            words.append((start, end))
        start = end
    for index, (start, _) in enumerate(words):
        yield from (question[start:end] for _, end in words[index : index + MAX_WORDS])


def _in_a_word(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN" or character in SUFFIXES


class GuidedWriter:
    """Greedy among the tokens that keep it valid. Tokens with no alternative share one pass."""

    def __init__(
        self, prompt: list[int], chat: Chat, names: Iterable[str], fields: Sequence[str]
    ) -> None:
        openings = [f'{{"name": {_quoted(name)}, "field": "' for name in dict.fromkeys(names)]
        closings = [f"{_quoted(field)[1:]}}}" for field in fields]
        # The alternatives for each part that is still to write, less what has been written of it.
        self._parts = [chat.encode(openings), chat.encode(closings)]
        self.limit = sum(max(map(len, part)) for part in self._parts)
        self.written: list[int] = []
        self.prompt = prompt + self._forced()

    def choose(self, best: int, logits: Tensor) -> list[int]:
        options = self._options()
        token = options[int(logits[options].argmax())]
        self._write(token)
        more = [token, *self._forced()]
        return more if self._parts else []

    def _options(self) -> list[int]:
        return sorted({tokens[0] for tokens in self._parts[0]})

    def _write(self, token: int) -> None:
        self.written.append(token)
        self._parts[0] = [tokens[1:] for tokens in self._parts[0] if tokens[0] == token]
        if [] in self._parts[0]:
            del self._parts[0]

    def _forced(self) -> list[int]:
        start = len(self.written)
        while self._parts and len(options := self._options()) == 1:
            self._write(options[0])
        return self.written[start:]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
