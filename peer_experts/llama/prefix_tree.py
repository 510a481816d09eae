"""A batch of token sequences as a prefix tree, in which a shared prefix is stored and run once.

    In the directory, where does ┬ Orla Pellam live?
                                 └ Renko Ivers live?

Each node is one token, and attends to its ancestors and to itself. Nothing is padded. Nodes are
numbered in the order in which they are added, and a *path* is the nodes of one sequence. Sequences
with different first tokens have different roots.
"""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Nodes = NDArray[np.int64]
ROOT: Nodes = np.empty(0, np.int64)  # the empty path
TILE = 128  # the most nodes in one call of attention
# A tile may read this many keys beyond one path's, so that shared keys are gathered less often.
SPARE_KEYS = 512


class Chunk(NamedTuple):
    """Consecutive nodes that run in one forward pass.

    Attention is computed in tiles. A tile's keys are the union of its nodes' paths.
    """

    start: int  # the number of the first node
    positions: Tensor  # [node]
    scored: Tensor  # the nodes, counted from `start`, for which logits are needed
    tiles: Tensor  # [tile, 2]: how many nodes and keys each has
    keys: Tensor  # the tiles' keys, one after another
    masks: Tensor  # the tiles' masks [node, key], flattened, one after another


class _Branch(NamedTuple):
    nodes: range
    path: Nodes  # from a root through the last of the nodes


class _Tile(NamedTuple):
    keys: Nodes
    mask: NDArray[np.bool_]  # [node, key]


class PrefixTree:
    def __init__(self, preamble: Sequence[int] = ()) -> None:
        """`preamble` is the tokens of a first path, which has already run."""
        self.tokens = [*preamble]
        self.preamble: Nodes = np.arange(len(preamble))
        self._positions = [*range(len(preamble))]
        # These two cover only nodes that have not run. One that has run cannot be scored again,
        # so a later sequence must not share it.
        self._children: dict[tuple[int, int], int] = {}
        self._branches: list[_Branch] = []

    def extend(self, path: Nodes, tokens: Sequence[int]) -> Nodes:
        """Add `tokens` after `path`, sharing nodes where possible, and return the longer path."""
        node, first = int(path[-1]) if len(path) else -1, len(self.tokens)
        nodes: list[int] = []
        for token in tokens:
            node = self._children.setdefault((node, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self._positions.append(len(path) + len(nodes))
            nodes.append(node)
        longer = np.concatenate([path, nodes])
        for start in range(first, len(self.tokens), TILE):
            tile_nodes = range(start, min(start + TILE, len(self.tokens)))
            tile_path = longer[: self._positions[tile_nodes[-1]] + 1]
            self._branches.append(_Branch(tile_nodes, tile_path))
        return longer

    def take_chunks(self, scored: Nodes, max_nodes: int | None = None) -> list[Chunk]:
        """Hand over the nodes that have not run, in chunks of at most `max_nodes`.

        `scored` holds the nodes whose logits are needed, sorted and without repeats.
        """
        passes: list[list[_Tile]] = [[]]
        for tile in self._tiles():
            size = sum(len(earlier.mask) for earlier in passes[-1])
            if max_nodes and size and size + len(tile.mask) > max_nodes:
                passes.append([])
            passes[-1].append(tile)
        start, chunks = self._branches[0].nodes.start, []
        for tiles in passes:
            end = start + sum(len(tile.mask) for tile in tiles)
            arrays = (
                self._positions[start:end],
                scored[(start <= scored) & (scored < end)] - start,
                [tile.mask.shape for tile in tiles],
                np.concatenate([tile.keys for tile in tiles]),
                np.concatenate([tile.mask.ravel() for tile in tiles]),
            )
            chunks.append(Chunk(start, *map(torch.tensor, arrays)))
            start = end
        self._children, self._branches = {}, []
        return chunks

    def _tiles(self) -> Iterator[_Tile]:
        branches: list[_Branch] = []
        keys = ROOT
        for branch in self._branches:
            union = np.union1d(keys, branch.path)
            if branches and (
                branch.nodes.stop - branches[0].nodes.start > TILE
                or len(union) > len(branch.path) + SPARE_KEYS
            ):
                yield _tile(branches, keys)
                branches, union = [], branch.path
            branches, keys = [*branches, branch], union
        yield _tile(branches, keys)


def _tile(branches: Sequence[_Branch], keys: Nodes) -> _Tile:
    # Numbers rise along a path, so a node attends to the nodes of its path up to its own number.
    rows = [np.isin(keys, b.path) & (keys <= np.array(b.nodes)[:, None]) for b in branches]
    return _Tile(keys, np.concatenate(rows))


def _shared_length(one: Sequence[int], other: Sequence[int]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, one, other, strict=False)))


def batches(sequences: Sequence[list[int]], max_rows: int, max_nodes: int) -> Iterator[list[int]]:
    """Group the indices of `sequences` into batches whose rows share long prefixes.

    Which sequences go together does not depend on the order in which they are given.
    """
    batch: list[int] = []
    size = 0
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        sequence = sequences[index]
        size += len(sequence) - (_shared_length(sequence, sequences[batch[-1]]) if batch else 0)
        if batch and (len(batch) == max_rows or size > max_nodes):
            yield batch
            batch, size = [], len(sequence)
        batch.append(index)
    if batch:
        yield batch
