"""Greedy decoding and scoring, in batches that depend only on the set of prompts.

In bf16, the other rows of a batch can change a row's output. Fixed batches make results repeatable.
"""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from peer_experts.llama.chat import Document
from peer_experts.llama.document_tree import DocumentTree
from peer_experts.llama.prefix_tree import Chunk, PrefixTree, batches
from peer_experts.serving.shard import Network, Route, Step

BATCH_ROWS, BATCH_NODES = 64, 6144  # These limits on a batch's prompts bound each owner's cache.
PASS_NODES = 1024  # the most nodes in one forward pass
# The work of one batch. For each forward pass it yields the chunk, the chunk's tokens and the
# batch's cache size, and is sent the logits.
Task = Generator[tuple[Chunk, Sequence[int], int], Any]


class Preamble(NamedTuple):
    """Tokens that come before each prompt of a call, and that the owners have already run."""

    tokens: Sequence[int] = ()
    number: int = 0  # Each preamble has key-value caches of its own.


NO_PREAMBLE = Preamble()
_preamble_numbers = itertools.count(1)


class Generation(Protocol):
    """One sequence that is being generated."""

    prompt: list[int]
    limit: int  # the most tokens that it may generate
    generated: list[int]

    def choose(self, best: int, logits: Tensor) -> list[int]:
        """Choose a token from `logits` [vocabulary], whose argmax is `best`.

        Returns the tokens to run next, or none when the sequence is finished.
        """


class FreeGeneration:
    """Unconstrained greedy decoding, up to the token `end`."""

    def __init__(self, prompt: list[int], limit: int, end: int) -> None:
        self.prompt, self.limit, self.end = prompt, limit, end
        self.generated: list[int] = []

    def choose(self, best: int, logits: Tensor) -> list[int]:
        self.generated.append(best)
        return [] if best == self.end or len(self.generated) == self.limit else [best]


def kept(network: Network, route: Route, tokens: Sequence[int]) -> Preamble:
    """Run `tokens`, and have the owners keep their keys and values for as long as they are up."""

    def running_task() -> Task:
        tree = PrefixTree()
        tree.extend(tree.preamble, tokens)
        (chunk,) = tree.take_chunks(tree.preamble)
        yield chunk, tokens, len(tokens)

    preamble = Preamble(tokens, next(_preamble_numbers))
    _run(network, route, (running_task() for _ in range(network.in_flight)), preamble)
    return preamble


def generate(
    network: Network,
    route: Route,
    generations: Sequence[Generation],
    preamble: Preamble = NO_PREAMBLE,
) -> None:
    """Run each generation to its end on `route`."""
    groups = batches([generation.prompt for generation in generations], BATCH_ROWS, BATCH_NODES)
    tasks = (_generation_task([generations[i] for i in group], preamble) for group in groups)
    _run(network, route, tasks, preamble)


def losses(network: Network, route: Route, documents: Sequence[Document]) -> list[float]:
    """Each document's mean loss on its answer."""
    return _scores(network, route, documents, NO_PREAMBLE, DocumentTree.means)


def log_likelihoods(
    network: Network, route: Route, documents: Sequence[Document], preamble: Preamble
) -> list[float]:
    """The log-likelihood of each document's answer."""
    return [-loss for loss in _scores(network, route, documents, preamble, DocumentTree.sums)]


def _scores(
    network: Network,
    route: Route,
    documents: Sequence[Document],
    preamble: Preamble,
    reduce: Callable[[DocumentTree, Tensor], Tensor],
) -> list[float]:
    by_index: dict[int, float] = {}

    def scoring_task(group: list[int]) -> Task:
        tree = DocumentTree([documents[index] for index in group], preamble.tokens)
        logits = yield tree.chunk, tree.tokens[tree.chunk.start :], len(tree.tokens)
        scores = reduce(tree, tree.losses(logits.float().log_softmax(1)))
        by_index.update(zip(group, scores.tolist(), strict=True))

    groups = batches([document.inputs for document in documents], PASS_NODES, PASS_NODES // 2)
    _run(network, route, map(scoring_task, groups), preamble)
    return [by_index[index] for index in range(len(documents))]


def _generation_task(generations: Sequence[Generation], preamble: Preamble) -> Task:
    tree = PrefixTree(preamble.tokens)
    paths = {each: tree.extend(tree.preamble, each.prompt) for each in generations}
    capacity = len(tree.tokens) + sum(generation.limit for generation in generations)
    while paths:
        scored, rows = np.unique([path[-1] for path in paths.values()], return_inverse=True)
        chunk_logits = []
        for chunk in tree.take_chunks(scored, PASS_NODES):
            tokens = tree.tokens[chunk.start : chunk.start + len(chunk.positions)]
            chunk_logits.append((yield chunk, tokens, capacity))
        logits = torch.cat(chunk_logits)
        best = logits.float().argmax(1).tolist()
        paths = {
            generation: tree.extend(path, next_tokens)
            for (generation, path), row in zip(paths.items(), rows.tolist(), strict=True)
            if (next_tokens := generation.choose(best[row], logits[row]))
        }


@torch.inference_mode()
def _run(network: Network, route: Route, tasks: Iterable[Task], preamble: Preamble) -> None:
    """Run the tasks, with as many batches in flight as the network has room for."""
    waiting = iter(tasks)
    in_flight: deque[tuple[int, Task]] = deque()

    def advance(cache_id: int, task: Task | None, logits: Tensor | None = None) -> None:
        if task is None:
            return
        try:
            chunk, tokens, capacity = task.send(logits)
        except StopIteration:
            advance(cache_id, next(waiting, None))
        else:
            network.send(Step(route, cache_id, capacity, chunk), tokens)
            in_flight.append((cache_id, task))

    for slot in range(network.in_flight):
        advance(preamble.number * network.in_flight + slot, next(waiting, None))
    while in_flight:
        advance(*in_flight.popleft(), network.receive(route))
