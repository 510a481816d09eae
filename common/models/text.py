"""Prompts and answers as a decoder's tensors."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from common.models.decoder import Decoder, Span
from common.training.fit import Batch

CHUNK = 512  # rows in a forward pass


class Alphabet:
    """One token for each character."""

    def __init__(self, characters: str) -> None:
        self.characters = characters
        self._tokens = {character: token for token, character in enumerate(characters)}

    def encode(self, texts: Sequence[str]) -> Tensor:
        """[text, position]. What pads a short text lies after its end, where nothing reads it."""
        length = max(map(len, texts))
        return torch.tensor([[self._tokens[c] for c in t] + [0] * (length - len(t)) for t in texts])

    def decode(self, tokens: Tensor) -> list[str]:
        return ["".join(self.characters[token] for token in row) for row in tokens.tolist()]

    def rows(self, prompts: Sequence[str], answers: Sequence[str]) -> Batch:
        tokens = self.encode([p + a for p, a in zip(prompts, answers, strict=True)])
        starts = torch.tensor([len(prompt) for prompt in prompts])[:, None]
        ends = starts + torch.tensor([len(answer) for answer in answers])[:, None]
        position = torch.arange(tokens.shape[1])
        return {"tokens": tokens, "scored": (starts <= position) & (position < ends)}


def span_of(rows: Batch, stratum: NDArray[np.int64], size: int, shared: int = 0) -> Span:
    """The span of `size` rows drawn from `stratum`, whose first `shared` tokens are equal."""
    scored = rows["scored"][stratum].any(dim=0).nonzero()
    prefixes = rows["tokens"][stratum, :shared]
    if not (prefixes == prefixes[:1]).all():
        raise ValueError(f"these rows do not share their first {shared} tokens")
    return Span(size, shared, int(scored.min()), int(scored.max()) + 1)


@torch.no_grad()
def answered(model: Decoder, rows: Batch) -> Tensor:
    """Whether greedy decoding gives each row's answer: it does if each token is the likeliest."""
    right = torch.empty(len(rows["tokens"]), dtype=torch.bool)
    for index in _alike(rows["scored"]):
        span = span_of(rows, index.numpy(), len(index))
        tokens, answer = rows["tokens"][index], slice(span.answer, span.length)
        guesses = model.answer_scores(tokens.to(model.device), span).argmax(2).cpu()
        right[index] = (guesses == tokens[:, answer]).all(dim=1)
    return right


def _alike(scored: Tensor) -> Iterator[Tensor]:
    """Chunks of the rows whose answers lie at the same positions."""
    place = scored.int().argmax(dim=1) * (scored.shape[1] + 1) + scored.sum(dim=1)
    for value in place.unique():
        yield from (place == value).nonzero()[:, 0].split(CHUNK)
