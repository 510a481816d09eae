"""From lists of prompts and answers to a decoder that answers in text.

The decoder reads an example as the prompt, `SEPARATOR`, the answer and `END`, and learns to write
the last two. docs/scan.md shows a task in a study and under your own `Trainer`.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from common.errors import WithheldError
from common.models.decoder import Decoder, DecoderSize, Past, Span
from common.models.length_batches import batches_by_length
from common.models.text import CHUNK
from common.models.vocabulary import (
    END,
    SEPARATOR,
    Unit,
    Vocabulary,
    checked_pairs,
    checked_texts,
)
from common.settings import DecoderSettings
from common.training.batches import SampledLoader
from common.training.callback import MemberCallback
from common.training.fit import Batch, Fit

SMALL_DECODER = DecoderSettings(
    width=64,
    layers=3,
    heads=4,
    feed_forward=128,
    deviation=0.08,
    copy_head=False,
    frozen_tokens=False,
)
# Test answers are sealed, and may be longer than any in training. Unless told otherwise, a model
# has room for prompts and answers of this many times the longest that it trains on.
HEADROOM = 3


class TextDecoder(Decoder):
    """The shared decoder with its vocabulary. Lengths are counted in words or in characters."""

    def __init__(
        self,
        vocabulary: Vocabulary,
        settings: DecoderSettings,
        max_prompt: int,
        max_answer: int,
        spans: tuple[Span, ...] = (),
        seed: int = 0,
    ) -> None:
        shape = settings.model_dump(include=set(DecoderSettings.model_fields))
        positions = max_prompt + 1 + max_answer  # `END` is written, but never read
        super().__init__(DecoderSize(len(vocabulary), positions, **shape), spans, seed)
        self.vocabulary, self.max_prompt, self.max_answer = vocabulary, max_prompt, max_answer

    def encode_prompt(self, prompt: str) -> list[int]:
        """The tokens that the decoder reads before it answers."""
        return [*_encoded(self.vocabulary, prompt, "prompt", self.max_prompt), SEPARATOR]

    def answer(self, prompts: Iterable[str]) -> list[str]:
        """The greedy answer to each prompt. One that never ends is cut after `max_answer` + 1."""
        encoded = [self.encode_prompt(prompt) for prompt in checked_texts(prompts, "prompts")]
        by_length = defaultdict(list)
        for index, tokens in enumerate(encoded):
            by_length[len(tokens)].append(index)
        answers = [""] * len(encoded)
        for indices in by_length.values():
            for start in range(0, len(indices), CHUNK):
                chunk = indices[start : start + CHUNK]
                batch = torch.tensor([encoded[index] for index in chunk], device=self.device)
                for index, written in zip(chunk, self._greedy(batch), strict=True):
                    answers[index] = self.vocabulary.decode(written)
        return answers

    def exact_match(self, prompts: Iterable[str], answers: Iterable[str]) -> float:
        """The share of the prompts whose greedy answer has the same symbols as the given one."""
        prompts, answers = checked_pairs(prompts, answers)
        split = self.vocabulary.split
        pairs = zip(self.answer(prompts), answers, strict=True)
        return sum(split(written) == split(right) for written, right in pairs) / len(answers)

    @torch.no_grad()
    def _greedy(self, prompts: Tensor) -> list[list[int]]:
        """The tokens that follow `prompts` [row, position], up to `END`.

        A row leaves the batch when it ends, so that one endless answer does not hold up the rest.
        """
        written: list[list[int]] = [[] for _ in prompts]
        rows = torch.arange(len(prompts), device=prompts.device)
        tokens, past = prompts, None
        for _ in range(self.max_answer + 1):
            scores, past = self(tokens, 1, past)
            scores[..., SEPARATOR] = -torch.inf  # it has no place in an answer, and no spelling
            tokens = scores.argmax(2)
            going_on = tokens[:, 0] != END
            if not going_on.any():
                break
            if not going_on.all():
                rows, tokens = rows[going_on], tokens[going_on]
                past = Past(past.tokens[going_on], [cache[going_on] for cache in past.caches])
            for row, token in zip(rows.tolist(), tokens[:, 0].tolist(), strict=True):
                written[row].append(token)
        return written


class ExactMatch(MemberCallback):
    """Puts a `TextDecoder`'s exact match on these examples in the history, at each validation."""

    def __init__(
        self, prompts: Iterable[str], answers: Iterable[str], name: str = "validation/exact_match"
    ) -> None:
        self.prompts, self.answers = checked_pairs(prompts, answers)
        self.name = name

    @property
    def state_key(self) -> str:
        return self._generate_state_key(position=self._position, name=self.name)

    def validate(self, step: int, model: TextDecoder) -> dict[str, float]:
        return {self.name: model.exact_match(self.prompts, self.answers)}


class TextTask:
    """An untrained `model` for these training examples, and their batches.

    The vocabulary holds the examples' symbols and those of `extra_symbols`, which may be any texts,
    such as the test prompts. `seed` decides the initial weights and the order of the batches.
    """

    def __init__(
        self,
        prompts: Iterable[str],
        answers: Iterable[str],
        unit: Unit = "words",
        *,
        model: DecoderSettings = SMALL_DECODER,
        batch_size: int = 32,
        seed: int = 0,
        extra_symbols: Iterable[str] = (),
        max_prompt: int | None = None,
        max_answer: int | None = None,
    ) -> None:
        prompts, answers = checked_pairs(prompts, answers)
        if batch_size < 1:
            raise WithheldError(f"The batch_size must be at least 1, not {batch_size}.")
        extra_symbols = checked_texts(extra_symbols, "extra_symbols")
        vocabulary = Vocabulary([*prompts, *answers, *extra_symbols], unit)
        prompt_tokens = [_encoded(vocabulary, text, "prompt", max_prompt) for text in prompts]
        answer_tokens = [_encoded(vocabulary, text, "answer", max_answer) for text in answers]
        if max_prompt is None:
            max_prompt = HEADROOM * max(map(len, prompt_tokens))
        if max_answer is None:
            max_answer = HEADROOM * max(map(len, answer_tokens))
        self.rows = _rows(prompt_tokens, answer_tokens)
        self.sampler, spans = batches_by_length(self.rows, batch_size, seed)
        self.model = TextDecoder(vocabulary, model, max_prompt, max_answer, spans, seed)

    def as_fit(self, *callbacks: MemberCallback) -> Fit:
        """What a study's `train` returns."""
        for callback in callbacks:
            if isinstance(callback, ExactMatch):  # refuse a bad prompt now, and not after training
                for prompt in callback.prompts:
                    self.model.encode_prompt(prompt)
        return Fit(self.model, self.rows, self.sampler, callbacks)

    def loader(self, steps: int) -> Iterable[Batch]:
        """The batches for your own `Trainer`, `steps` to an epoch. Each epoch draws new ones."""
        return SampledLoader(self.as_fit(), steps, torch.device("cpu"))


def _encoded(vocabulary: Vocabulary, text: str, role: str, limit: int | None) -> list[int]:
    tokens = vocabulary.encode(text)
    if limit is not None and len(tokens) > limit:
        raise WithheldError(
            f"The {role} {text!r:.80} has {len(tokens)} {vocabulary.unit}, and the model has room "
            f"for {limit}. Give TextTask a larger `max_{role}`."
        )
    return tokens


def _rows(prompts: list[list[int]], answers: list[list[int]]) -> Batch:
    """`tokens` and `scored`, each [example, position]. Padding follows `END`, and is not scored."""
    starts = np.array([len(prompt) + 1 for prompt in prompts])
    ends = starts + [len(answer) + 1 for answer in answers]
    tokens = np.full((len(prompts), ends.max()), END, dtype=np.int64)
    for row, prompt, answer, end in zip(tokens, prompts, answers, ends, strict=True):
        row[: end - 1] = [*prompt, SEPARATOR, *answer]
    position = np.arange(ends.max())
    scored = (starts[:, None] <= position) & (position < ends[:, None])
    return {"tokens": torch.from_numpy(tokens), "scored": torch.from_numpy(scored)}
