"""Token sequences as a forest, in which a start that they share is one run of nodes.

    In the directory, where does ┬ Orla Pellam live?
                                 └ Renko Ivers live?

A model runs each node once and pads nothing. A node attends to its ancestors and to itself.
"""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Nodes = NDArray[np.int64]
ROOT: Nodes = np.empty(0, np.int64)
TILE = 128  # nodes that attend in one call
SPARE_KEYS = 512  # that a tile may read beyond those of one path, to gather shared keys less often


class Growth(NamedTuple):
    """Consecutive nodes to run, in tiles that each attend to the union of their ancestors."""

    start: int  # the number of the first
    positions: Tensor  # [node]
    wanted: Tensor  # the nodes, counted from `start`, whose next token is to be scored
    tiles: Tensor  # [tile, 2]: how many nodes and keys each has
    keys: Tensor  # the tiles' keys, one after another
    sees: Tensor  # the tiles' masks [node, key], flattened, one after another


class _Branch(NamedTuple):
    nodes: range
    path: Nodes  # from a root through the last of the nodes


class _Tile(NamedTuple):
    keys: Nodes
    sees: NDArray[np.bool_]


class Forest:
    def __init__(self) -> None:
        self.tokens: list[int] = []
        self._positions: list[int] = []
        # Both only of nodes that have not run: those that have cannot be scored again.
        self._children: dict[tuple[int, int], int] = {}
        self._branches: list[_Branch] = []

    def extend(self, path: Nodes, tokens: Sequence[int]) -> Nodes:
        """The path that goes on from `path` with `tokens`."""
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
            own = range(start, min(start + TILE, len(self.tokens)))
            self._branches.append(_Branch(own, longer[: self._positions[own[-1]] + 1]))
        return longer

    def grow(self, wanted: Nodes, most: int | None = None) -> list[Growth]:
        """The new nodes, in passes of at most `most`. `wanted` is sorted and has no repeats."""
        passes: list[list[_Tile]] = [[]]
        for tile in self._tiles():
            if most and passes[-1] and sum(len(t.sees) for t in (*passes[-1], tile)) > most:
                passes.append([])
            passes[-1].append(tile)
        start, growths = self._branches[0].nodes.start, []
        for tiles in passes:
            end = start + sum(len(tile.sees) for tile in tiles)
            arrays = (
                self._positions[start:end],
                wanted[(start <= wanted) & (wanted < end)] - start,
                [tile.sees.shape for tile in tiles],
                np.concatenate([tile.keys for tile in tiles]),
                np.concatenate([tile.sees.ravel() for tile in tiles]),
            )
            growths.append(Growth(start, *map(torch.tensor, arrays)))
            start = end
        self._children, self._branches = {}, []
        return growths

    def _tiles(self) -> Iterator[_Tile]:
        members: list[_Branch] = []
        keys = ROOT
        for branch in self._branches:
            union = np.union1d(keys, branch.path)
            if members and (
                branch.nodes.stop - members[0].nodes.start > TILE
                or len(union) > len(branch.path) + SPARE_KEYS
            ):
                yield _tile(members, keys)
                members, union = [], branch.path
            members, keys = [*members, branch], union
        yield _tile(members, keys)


def _tile(branches: Sequence[_Branch], keys: Nodes) -> _Tile:
    # Along a path the numbers rise, so a node's ancestors are those of its path up to itself.
    rows = [np.isin(keys, b.path) & (keys <= np.array(b.nodes)[:, None]) for b in branches]
    return _Tile(keys, np.concatenate(rows))


def batches(sequences: Sequence[list[int]], rows: int, nodes: int) -> Iterator[list[int]]:
    """Indices, in batches that share most. They depend on the sequences, not on their order."""
    batch: list[int] = []
    size = 0
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        own = sequences[index]
        shared = os.path.commonprefix([own, sequences[batch[-1]]]) if batch else ()  # noqa: RUF071
        size += len(own) - len(shared)
        if batch and (len(batch) == rows or size > nodes):
            yield batch
            batch, size = [], len(own)
        batch.append(index)
    if batch:
        yield batch
