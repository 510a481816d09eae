"""The decoder-only transformer, trained on answers alone, with an optional copy head.

A batch holds `tokens` [row, position] and `scored` [row, position], which is true on the answer.
A tuple of `Span`s may divide a batch's rows into groups, each of which runs at its own length.
A batch may also hold each example's `number` [row]. An example that was drawn twice is then
computed once, unless the step is packed, compiled or on a GPU, where shapes must not vary.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from common.models.block import Block, mask_to_bias
from common.models.copy_head import CopyHead
from common.models.initialisation import initialise
from common.models.linear import Linear, is_eager_on_cpu, linear
from common.models.module import SupervisedModule, weighted_mean
from common.training.fit import Batch


@dataclass(frozen=True)
class DecoderSize:
    tokens: int  # the size of the vocabulary
    positions: int  # the longest text that it can read
    width: int
    layers: int
    heads: int
    feed_forward: int
    copy_head: bool = False
    frozen_tokens: bool = False  # so that no symbol's embedding records where it has been seen
    deviation: float = 0.02  # of the initial weights


class Span(NamedTuple):
    """Consecutive rows of a batch, and the positions that matter in them."""

    size: int  # the number of rows
    shared: int  # the length of a prefix that all these rows have, which is computed once
    answer: int  # the first position that any of them scores
    length: int  # one more than the last such position


class Past(NamedTuple):
    """The key-value cache of the text so far. A cache of one row is a prefix of every row."""

    tokens: Tensor  # [row, position]
    caches: list[Tensor]  # [row, position, ...]: each layer's keys and values, then the copy keys


def _append_to_past(past: Tensor | None, new: Tensor) -> Tensor:
    """`new` [row, position, ...] after `past`, which may have one row for all."""
    return new if past is None else torch.cat([past.expand(len(new), *past.shape[1:]), new], dim=1)


def _causal_bias(queries: int, keys: int, device: torch.device) -> Tensor:
    """The bias [query, key] that hides later keys, where the queries are the last positions."""
    return mask_to_bias(
        torch.ones(queries, keys, dtype=torch.bool, device=device).triu(keys - queries + 1)
    )


class CausalBlock(Block):
    """A block that attends only to earlier positions, whose keys and values may be in `past`."""

    def forward(  # type: ignore[override]
        self, x: Tensor, past: Tensor | None = None, caches: list[Tensor] | None = None
    ) -> Tensor:
        """The next states [row, position, width]. Appends the keys and values to `caches`."""
        q, kv = self.qkv(self.attention_norm(x)).split([x.shape[2], 2 * x.shape[2]], dim=2)
        x, cache = self._attend_and_finish(x, q, kv, past)
        if caches is not None:
            caches.append(cache)
        return x

    def advance(self, x: Tensor, past: Tensor | None, wanted: int) -> tuple[Tensor, Tensor]:
        """The states of the last `wanted` positions of `x`, and all keys and values so far."""
        width, last = x.shape[2], slice(x.shape[1] - wanted, None)
        if not self.takes_shortcuts:
            caches: list[Tensor] = []
            return self(x, past, caches)[:, last], caches[0]
        normed = self.attention_norm(x)
        q_weight, kv_weight = self.qkv.weight.split([width, 2 * width])
        q_bias, kv_bias = self.qkv.bias.split([width, 2 * width])
        q, kv = linear(normed[:, last], q_weight, q_bias), linear(normed, kv_weight, kv_bias)
        return self._attend_and_finish(x[:, last], q, kv, past)

    def _attend_and_finish(
        self, x: Tensor, q: Tensor, kv: Tensor, past: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        cache, wanted = _append_to_past(past, kv), x.shape[1]
        if not wanted:
            return x, cache
        k, v = cache.chunk(2, dim=2)
        attend = self._fused if past is not None and is_eager_on_cpu(x) else self.attend
        mixed = attend(q, k, v, _causal_bias(wanted, cache.shape[1], x.device))
        return self._finish(x, mixed), cache

    def _fused(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
        """The same as `attend` in one kernel, which is faster for few queries and many keys."""
        q, k, v = map(self.by_head, (q, k, v))
        return nn.functional.scaled_dot_product_attention(q, k, v, bias).transpose(1, 2).flatten(2)


class Decoder(SupervisedModule):
    """A pre-norm decoder with learnt positions.

    `spans` is the layout of every training batch. Without it, a batch may hold any rows.
    """

    def __init__(self, size: DecoderSize, spans: tuple[Span, ...] = (), seed: int = 0) -> None:
        super().__init__()
        self.size, self.spans = size, spans
        self.tokens = nn.Embedding(size.tokens, size.width)
        self.positions = nn.Embedding(size.positions, size.width)
        self.blocks = nn.ModuleList(
            CausalBlock(size.width, size.heads, size.feed_forward, dropout=0)
            for _ in range(size.layers)
        )
        self.norm = nn.LayerNorm(size.width)
        self.head = Linear(size.width, size.tokens)
        self.copy = CopyHead(size.width) if size.copy_head else None
        initialise(self, size.deviation, seed)
        self.tokens.requires_grad_(not size.frozen_tokens)

    def forward(
        self,
        tokens: Tensor,
        wanted: int | None = None,
        past: Past | None = None,
        final: bool = False,
        visit: Callable[[Tensor], Tensor] = lambda x: x,
    ) -> tuple[Tensor, Past]:
        """Log-probabilities [row, wanted, token] of what follows each of the last `wanted` tokens.

        `tokens` [row, position] continue the text in `past`, and the cache of both is returned too.
        By default all positions are wanted; the last layer runs only at those that are. With
        `final`, the caller will not continue from the returned cache, which may then be incomplete.
        `visit` sees, and may replace, the states on entry and after each layer.
        """
        wanted = tokens.shape[1] if wanted is None else wanted
        past_caches = iter(past.caches if past else ())
        seen = _append_to_past(past.tokens if past else None, tokens)
        x, caches = visit(self.embed(seen, tokens.shape[1])), []
        blocks: list[CausalBlock] = [*self.blocks]
        for block in blocks[:-1]:
            x, cache = block.advance(x, next(past_caches, None), x.shape[1])
            x = visit(x)
            caches.append(cache)
        last_layer_input = x
        if final and wanted == 1 and past is None and blocks[-1].takes_shortcuts:
            x = blocks[-1].one_position(x, -1, x.new_zeros(()))[:, None]
        else:
            x, cache = blocks[-1].advance(x, next(past_caches, None), wanted)
            caches.append(cache)
        x = self.norm(visit(x))
        scores = self.head(x).float().log_softmax(2)
        if self.copy:
            caches.append(
                _append_to_past(next(past_caches, None), self.copy.keys(last_layer_input))
            )
            scores = self.copy(
                scores, x, caches[-1], seen, _causal_bias(wanted, seen.shape[1], x.device)
            )
        return scores, Past(seen, caches)

    def embed(self, seen: Tensor, count: int) -> Tensor:
        """The input states [row, count, width] of the last `count` of the tokens `seen`."""
        start = seen.shape[1] - count
        return self.tokens(seen[:, start:]) + self.positions.weight[start : seen.shape[1]]

    def answer_scores(self, tokens: Tensor, span: Span) -> Tensor:
        """Log-probabilities [row, answer position, token], each given the true text before it."""
        past = self(tokens[:1, : span.shared], 0)[1] if span.shared else None
        inputs = tokens[:, span.shared : span.length - 1]
        scores: Tensor = self(inputs, span.length - span.answer, past, final=True)[0]
        return scores

    def mean_loss(self, batch: Batch) -> Tensor:
        """The mean, over the batch's examples, of each one's mean loss on its answer."""
        tokens = batch["tokens"]
        whole = Span(len(tokens), shared=0, answer=1, length=tokens.shape[1])
        return weighted_mean(self._losses(tokens, batch["scored"], whole), batch)

    def training_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        if not self.spans:
            return self.mean_loss(batch)
        sizes = [span.size for span in self.spans]
        by_span = {key: rows.split(sizes) for key, rows in batch.items()}
        losses = []
        for index, span in enumerate(self.spans):
            tokens, scored = by_span["tokens"][index], by_span["scored"][index]
            if "number" in batch and is_eager_on_cpu(tokens):
                numbers = by_span["number"][index]
                _, distinct, inverse = np.unique(numbers, return_index=True, return_inverse=True)
                losses.append(self._losses(tokens[distinct], scored[distinct], span)[inverse])
            else:
                losses.append(self._losses(tokens, scored, span))
        return weighted_mean(torch.cat(losses), batch)

    def _losses(self, tokens: Tensor, scored: Tensor, span: Span) -> Tensor:
        """Each row's mean loss on its answer, as [row]."""
        answer = slice(span.answer, span.length)
        right = self.answer_scores(tokens, span).gather(2, tokens[:, answer, None])[..., 0]
        return -(right * scored[:, answer]).sum(1) / scored.sum(1)

    @torch.no_grad()
    def generate(self, prompts: Tensor, length: int, stop: int = -1) -> Tensor:
        """Log-probabilities [row, position, token] along the greedy continuation of each prompt.

        Decoding ends after `length` tokens, or when every row has written `stop`.
        """
        steps: list[Tensor] = []
        tokens, past = prompts, None
        stopped = torch.zeros_like(prompts[:, :1], dtype=torch.bool)
        while len(steps) < length and not stopped.all():
            scores, past = self(tokens, 1, past)
            steps.append(scores)
            tokens = scores.argmax(2)
            stopped |= tokens == stop
        return torch.cat(steps, dim=1)
