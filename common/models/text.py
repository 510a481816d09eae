"""Prompts and answers as a decoder's tensors, for a study that lays out its own text.

`TextTask` does all of this for a study that has no such needs.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from common.models.decoder import Decoder, Span
from common.training.fit import Batch

CHUNK = 512  # rows in a forward pass


class Alphabet:
    """One token for each of the given characters, with no separator or end token."""

    def __init__(self, characters: str) -> None:
        self.characters = characters
        self._tokens = {character: token for token, character in enumerate(characters)}

    def encode(self, texts: Sequence[str]) -> Tensor:
        """Tokens [text, position]. Short texts are padded at the end, which attention hides."""
        length = max(map(len, texts))
        encoded = ([self._tokens[character] for character in text] for text in texts)
        return torch.tensor([tokens + [0] * (length - len(tokens)) for tokens in encoded])

    def decode(self, tokens: Tensor) -> list[str]:
        return ["".join(self.characters[token] for token in row) for row in tokens.tolist()]

    def rows(self, prompts: Sequence[str], answers: Sequence[str]) -> Batch:
        """`tokens` and `scored` [example, position] of each prompt followed by its answer."""
        tokens = self.encode([p + a for p, a in zip(prompts, answers, strict=True)])
        starts = torch.tensor([len(prompt) for prompt in prompts])[:, None]
        ends = starts + torch.tensor([len(answer) for answer in answers])[:, None]
        position = torch.arange(tokens.shape[1])
        return {"tokens": tokens, "scored": (starts <= position) & (position < ends)}


def span_of(rows: Batch, stratum: NDArray[np.int64], size: int, shared: int = 0) -> Span:
    """The layout of `size` batch rows that are drawn from the examples numbered in `stratum`.

    All of those examples must begin with the same `shared` tokens.
    """
    scored_positions = rows["scored"][stratum].any(dim=0).nonzero()
    prefixes = rows["tokens"][stratum, :shared]
    if not (prefixes == prefixes[:1]).all():
        raise ValueError(f"these rows do not share their first {shared} tokens")
    return Span(size, shared, int(scored_positions.min()), int(scored_positions.max()) + 1)


@torch.no_grad()
def answered(model: Decoder, rows: Batch) -> Tensor:
    """Whether greedy decoding gives each row's answer, as booleans [row].

    One pass tells: it does if each of the answer's tokens is the likeliest after the true text.
    """
    right = torch.empty(len(rows["tokens"]), dtype=torch.bool)
    for index in _chunks_by_answer_position(rows["scored"]):
        span = span_of(rows, index.numpy(), len(index))
        tokens, answer = rows["tokens"][index], slice(span.answer, span.length)
        guesses = model.answer_scores(tokens.to(model.device), span).argmax(2).cpu()
        right[index] = (guesses == tokens[:, answer]).all(dim=1)
    return right


def _chunks_by_answer_position(scored: Tensor) -> Iterator[Tensor]:
    """Row numbers, in chunks whose answers start and end at the same positions."""
    start_and_length = scored.int().argmax(dim=1) * (scored.shape[1] + 1) + scored.sum(dim=1)
    for value in start_and_length.unique():
        yield from (start_and_length == value).nonzero()[:, 0].split(CHUNK)
