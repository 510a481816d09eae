"""Constrained decoding, which keeps the interpreter to spans of the question and to fields."""

import itertools
import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from torch import Tensor

from peer_experts.llama.chat import Chat
from peer_experts.serving.directory import SUFFIXES

MAX_WORDS = 6  # in a span
Grammar = list[list[list[int]]]  # consecutive parts, each with the tokens of its alternatives


def spans(question: str) -> Iterator[str]:
    """Every run of up to `MAX_WORDS` whole words of the question, exactly as it was typed."""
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


def name_and_field(chat: Chat, names: Iterable[str], fields: Sequence[str]) -> Grammar:
    """The grammar of `{"name": <a name>, "field": <a field>}`."""
    openings = [f'{{"name": {_quoted(name)}, "field": "' for name in dict.fromkeys(names)]
    closings = [f"{_quoted(field)[1:]}}}" for field in fields]
    return [chat.encode(openings), chat.continuations(closings)]


class GuidedGeneration:
    """Greedy decoding among the tokens that a grammar allows.

    Tokens that have no alternative are appended at once, and run in a single pass.
    """

    def __init__(self, prompt: list[int], grammar: Grammar) -> None:
        # For each part that is unfinished, the remaining tokens of the alternatives still possible.
        self._remaining = [*grammar]
        self.limit = sum(max(map(len, alternatives)) for alternatives in self._remaining)
        self.generated: list[int] = []
        self.prompt = prompt + self._append_forced()

    def choose(self, best: int, logits: Tensor) -> list[int]:
        if not self._remaining:  # The grammar left no choice at all.
            return []
        allowed = self._allowed()
        token = allowed[int(logits[allowed].argmax())]
        self._append(token)
        next_tokens = [token, *self._append_forced()]
        return next_tokens if self._remaining else []

    def _allowed(self) -> list[int]:
        return sorted({tokens[0] for tokens in self._remaining[0]})

    def _append(self, token: int) -> None:
        self.generated.append(token)
        self._remaining[0] = [tokens[1:] for tokens in self._remaining[0] if tokens[0] == token]
        if [] in self._remaining[0]:
            del self._remaining[0]

    def _append_forced(self) -> list[int]:
        start = len(self.generated)
        while self._remaining and len(allowed := self._allowed()) == 1:
            self._append(allowed[0])
        return self.generated[start:]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
