"""The decoder-only transformer, trained on answers alone, with an optional copy head.

A batch holds `tokens` [row, position] and `scored` [row, position], which is true on the answer.
Its rows may be grouped as a tuple of `Span`s describes, so that each runs at its own length.
If it also holds each row's `number`, a row that was drawn twice runs once, where shapes may vary.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from common.models.block import Block, barred
from common.models.copy_head import CopyHead
from common.models.initialisation import initialise
from common.models.linear import Linear, is_eager_on_cpu, linear
from common.models.module import SupervisedModule, weighted_mean
from common.training.fit import Batch


@dataclass(frozen=True)
class DecoderSize:
    tokens: int
    positions: int
    width: int
    layers: int
    heads: int
    feed_forward: int
    copy_head: bool = False
    frozen_tokens: bool = False  # so that no symbol's embedding records where it has been seen
    deviation: float = 0.02  # of the initial weights


class Span(NamedTuple):
    """Consecutive rows of a batch, and the positions that matter in them."""

    size: int
    shared: int  # tokens at the start that all these rows have in common
    answer: int  # the first position that any of them scores
    length: int


class Past(NamedTuple):
    """What later positions need of earlier ones. A single row of it serves all rows."""

    tokens: Tensor  # [row, position]
    memories: list[Tensor]  # [row, position, ...] for each layer, then for the copy head


def _extended(past: Tensor | None, new: Tensor) -> Tensor:
    return new if past is None else torch.cat([past.expand(len(new), *past.shape[1:]), new], dim=1)


def _future(queries: int, keys: int, device: torch.device) -> Tensor:
    """The causal bias for the last `queries` of `keys` positions."""
    return barred(
        torch.ones(queries, keys, dtype=torch.bool, device=device).triu(keys - queries + 1)
    )


class CausalBlock(Block):
    def forward(  # type: ignore[override]
        self, x: Tensor, past: Tensor | None = None, memories: list[Tensor] | None = None
    ) -> Tensor:
        """The states [row, position, width]. All keys and values so far are put in `memories`."""
        q, kv = self.qkv(self.attention_norm(x)).split([x.shape[2], 2 * x.shape[2]], dim=2)
        x, memory = self._continued(x, q, kv, past)
        if memories is not None:
            memories.append(memory)
        return x

    def advance(self, x: Tensor, past: Tensor | None, wanted: int) -> tuple[Tensor, Tensor]:
        """The states of the last `wanted` positions of `x`, and all keys and values so far."""
        width, last = x.shape[2], slice(x.shape[1] - wanted, None)
        if not self.takes_shortcuts:
            memories: list[Tensor] = []
            return self(x, past, memories)[:, last], memories[0]
        normed = self.attention_norm(x)
        weights, biases = (p.split([width, 2 * width]) for p in (self.qkv.weight, self.qkv.bias))
        q, kv = (
            linear(normed[:, last], weights[0], biases[0]),
            linear(normed, weights[1], biases[1]),
        )
        return self._continued(x[:, last], q, kv, past)

    def _continued(
        self, x: Tensor, q: Tensor, kv: Tensor, past: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        memory, wanted = _extended(past, kv), x.shape[1]
        if not wanted:
            return x, memory
        k, v = memory.chunk(2, dim=2)
        attend = self._fused if past is not None and is_eager_on_cpu(x) else self.attend
        mixed = attend(q, k, v, _future(wanted, memory.shape[1], x.device))
        return self._finish(x, mixed), memory

    def _fused(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
        """`attend` in one kernel, which pays over the many keys of a continued text."""
        q, k, v = map(self.by_head, (q, k, v))
        return nn.functional.scaled_dot_product_attention(q, k, v, bias).transpose(1, 2).flatten(2)


class Decoder(SupervisedModule):
    """`spans` is the layout of the training batches. Without it, they may hold any rows."""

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

        By default all are wanted, and the last layer runs only at those that are. `final` promises
        that nothing will be continued from the returned past. `visit` sees, and may replace, the
        states on entry and after each layer.
        """
        wanted = tokens.shape[1] if wanted is None else wanted
        earlier = iter(past.memories if past else ())
        seen = _extended(past.tokens if past else None, tokens)
        x, memories = visit(self.embed(seen, tokens.shape[1])), []
        blocks: list[CausalBlock] = [*self.blocks]
        for block in blocks[:-1]:
            x, memory = block.advance(x, next(earlier, None), x.shape[1])
            x = visit(x)
            memories.append(memory)
        below = x
        if final and wanted == 1 and past is None and blocks[-1].takes_shortcuts:
            x = blocks[-1].one_position(x, -1, x.new_zeros(()))[:, None]
        else:
            x, memory = blocks[-1].advance(x, next(earlier, None), wanted)
            memories.append(memory)
        x = self.norm(visit(x))
        scores = self.head(x).float().log_softmax(2)
        if self.copy:
            memories.append(_extended(next(earlier, None), self.copy.keys(below)))
            scores = self.copy(
                scores, x, memories[-1], seen, _future(wanted, seen.shape[1], x.device)
            )
        return scores, Past(seen, memories)

    def embed(self, seen: Tensor, count: int) -> Tensor:
        """The input states [row, count, width] of the last `count` of the tokens `seen`."""
        start = seen.shape[1] - count
        return self.tokens(seen[:, start:]) + self.positions.weight[start : seen.shape[1]]

    def answer_scores(self, tokens: Tensor, span: Span) -> Tensor:
        """Log-probabilities at the span's answer positions, each given the true text before it."""
        past = self(tokens[:1, : span.shared], 0)[1] if span.shared else None
        own = tokens[:, span.shared : span.length - 1]
        scores: Tensor = self(own, span.length - span.answer, past, final=True)[0]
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
        parts = {key: rows.split(sizes) for key, rows in batch.items()}
        losses = []
        for index, span in enumerate(self.spans):
            tokens, scored = parts["tokens"][index], parts["scored"][index]
            if "number" in batch and is_eager_on_cpu(tokens):
                _, first, again = np.unique(parts["number"][index], True, True)
                losses.append(self._losses(tokens[first], scored[first], span)[again])
            else:
                losses.append(self._losses(tokens, scored, span))
        return weighted_mean(torch.cat(losses), batch)

    def _losses(self, tokens: Tensor, scored: Tensor, span: Span) -> Tensor:
        answer = slice(span.answer, span.length)
        right = self.answer_scores(tokens, span).gather(2, tokens[:, answer, None])[..., 0]
        return -(right * scored[:, answer]).sum(1) / scored.sum(1)

    @torch.no_grad()
    def generate(self, prompts: Tensor, length: int, stop: int = -1) -> Tensor:
        """Log-probabilities [row, position, token] along the greedy continuation of each prompt.

        It ends after `length` tokens, or when every row has written `stop`.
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
