"""Greedy decoding and scoring, in batches whose make-up depends only on the prompts.

In bf16 a batch's make-up can change its output, so that is what makes a result repeatable.
"""

from collections import deque
from collections.abc import Generator, Iterable, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from peer_experts.chat import Document
from peer_experts.forest import ROOT, Forest, Growth, batches
from peer_experts.layout import Layout
from peer_experts.share import Network, Route, Step

ROWS, BATCH_NODES = 64, 6144  # of one batch's prompts, which bounds each owner's cache
PASS_NODES = 1024
# A batch's work: it yields a pass, that pass's tokens and its own capacity, and is sent logits.
Task = Generator[tuple[Growth, Sequence[int], int], Any, None]


class Writer(Protocol):
    prompt: list[int]
    limit: int  # of the tokens that it may add
    written: list[int]

    def choose(self, best: int, logits: Tensor) -> list[int]:
        """Write on, and return the tokens to run next: none once it has finished."""


class FreeWriter:
    """Any token may be written."""

    def __init__(self, prompt: list[int], limit: int, end: int) -> None:
        self.prompt, self.limit, self.end = prompt, limit, end
        self.written: list[int] = []

    def choose(self, best: int, logits: Tensor) -> list[int]:
        self.written.append(best)
        return [] if best == self.end or len(self.written) == self.limit else [best]


def write(network: Network, route: Route, writers: Sequence[Writer]) -> None:
    groups = batches([writer.prompt for writer in writers], ROWS, BATCH_NODES)
    _run(network, route, (_writing([writers[index] for index in group]) for group in groups))


def losses(network: Network, route: Route, documents: Sequence[Document]) -> list[float]:
    """Each document's mean loss on its answer."""
    found: dict[int, float] = {}

    def scoring(group: list[int]) -> Task:
        layout = Layout([documents[index] for index in group])
        logits = yield layout.growth, layout.tokens, len(layout.tokens)
        means = layout.means(layout.losses(logits.float().log_softmax(1)))
        found.update(zip(group, means.tolist(), strict=True))

    groups = batches([document.inputs for document in documents], ROWS, PASS_NODES // 2)
    _run(network, route, map(scoring, groups))
    return [found[index] for index in range(len(documents))]


def _writing(writers: Sequence[Writer]) -> Task:
    forest = Forest()
    paths = {writer: forest.extend(ROOT, writer.prompt) for writer in writers}
    capacity = len(forest.tokens) + sum(writer.limit for writer in writers)
    while paths:
        wanted, rows = np.unique([path[-1] for path in paths.values()], return_inverse=True)
        parts = []
        for growth in forest.grow(wanted, PASS_NODES):
            tokens = forest.tokens[growth.start : growth.start + len(growth.positions)]
            parts.append((yield growth, tokens, capacity))
        logits = torch.cat(parts)
        best = logits.float().argmax(1).tolist()
        paths = {
            writer: forest.extend(path, more)
            for (writer, path), row in zip(paths.items(), rows.tolist(), strict=True)
            if (more := writer.choose(best[row], logits[row]))
        }


@torch.inference_mode()
def _run(network: Network, route: Route, tasks: Iterable[Task]) -> None:
    """Keeps as many batches in flight as the network has room for."""
    waiting = iter(tasks)
    flying: deque[tuple[int, Task]] = deque()

    def advance(slot: int, task: Task | None, logits: Tensor | None = None) -> None:
        if task is None:
            return
        try:
            growth, tokens, capacity = task.send(logits)
        except StopIteration:
            advance(slot, next(waiting, None))
        else:
            network.send(Step(route, slot, capacity, growth), tokens)
            flying.append((slot, task))

    for slot in range(network.in_flight):
        advance(slot, next(waiting, None))
    while flying:
        advance(*flying.popleft(), network.receive(route))
