"""The Foundation's network: the shared decoder, reading and writing bytes."""

from collections import defaultdict
from collections.abc import Sequence

import pandas as pd
import torch
from torch import Tensor, nn

from common.fit import CHUNK, Alphabet, Batch, Decoder, DecoderSize, Linear, Span, initialise
from owner_field.recipe import Model
from owner_field.rules import MAX_ANSWER, MAX_PROMPT

BYTES = Alphabet("".join(map(chr, range(256))))
END = "\n"


def as_bytes(text: str) -> str:
    """One character for each byte of the text's UTF-8."""
    return text.encode().decode("latin-1")


def from_bytes(text: str) -> str:
    """The inverse of `as_bytes`. Bytes that are not valid UTF-8 are written as escapes."""
    return text.encode("latin-1").decode(errors="backslashreplace")


def tokenise(table: pd.DataFrame) -> Batch:
    """`tokens`, and the mask `scored` that marks the answer, both [example, position]."""
    prompts, answers = table["prompt"].tolist(), (table["answer"] + END).tolist()
    return BYTES.rows([*map(as_bytes, prompts)], [*map(as_bytes, answers)])


class ByteDecoder(Decoder):
    """A decoder over 256 bytes, with either learnt positions or a window of recent bytes."""

    def __init__(self, model: Model, spans: tuple[Span, ...], seed: int) -> None:
        positions = 0 if model.window else MAX_PROMPT + MAX_ANSWER
        size = DecoderSize(256, positions, **model.model_dump(exclude={"window"}))
        super().__init__(size, spans, seed)
        self.window = model.window
        if model.window:
            del self.positions
            self.tokens = nn.Embedding(256, model.window.byte_width)
            self.tokens.requires_grad_(not model.frozen_tokens)
            self.context = Linear(model.window.bytes * model.window.byte_width, model.width)
            initialise(self, model.deviation, seed)
            # Unit vectors, so that no byte stands out by its length.
            self.tokens.weight.data = nn.functional.normalize(self.tokens.weight.data)

    def embed(self, seen: Tensor, count: int) -> Tensor:
        """Embed the last `count` of the bytes `seen` [row, position] as [row, count, width]."""
        if not self.window:
            return super().embed(seen, count)
        before = self.window.bytes - 1
        padded = nn.functional.pad(seen, (before, 0))[:, -(before + count) :]
        return self.context(self.tokens(padded.unfold(1, self.window.bytes, 1)).flatten(2))

    def answer(self, prompts: Sequence[str]) -> list[str]:
        """The greedy answer to each prompt: all that is written before the first line break."""
        by_length = defaultdict(list)
        for index, prompt in enumerate(prompts):
            by_length[len(as_bytes(prompt))].append(index)
        answers = [""] * len(prompts)
        for indices in by_length.values():
            for chunk in torch.tensor(indices).split(CHUNK):
                tokens = BYTES.encode([as_bytes(prompts[index]) for index in chunk]).to(self.device)
                written = BYTES.decode(self.generate(tokens, MAX_ANSWER + 1, ord(END)).argmax(2))
                for index, continuation in zip(chunk.tolist(), written, strict=True):
                    answers[index] = from_bytes(continuation.partition(END)[0])
        return answers
