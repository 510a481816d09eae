"""What the parent's frozen layers make of each document, computed once for all of training."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from common.study import write_with
from peer_experts.chat import Document
from peer_experts.forest import batches
from peer_experts.layout import Layout
from peer_experts.part import Part
from peer_experts.pretrained import read_tensors

NODES = 1024  # in one pass


class FrozenStates:
    """Kept in `file`, so that a resumed run does not compute them again."""

    def __init__(self, parent: Part, documents: Sequence[Document], file: Path) -> None:
        if not file.exists():
            computed = _computed(parent, documents)
            write_with(file, lambda path: safetensors.torch.save_file(computed, path))
        tensors = dict(read_tensors(file))
        self._states = tensors["states"].to(parent.norm.weight.device)  # [node, width]
        lengths = [len(document.inputs) for document in documents]
        self._rows = [own.numpy() for own in tensors["rows"].split(lengths)]

    def of(self, numbers: Sequence[int], layout: Layout) -> Tensor:
        """The states [node, width] of `layout`, which holds the documents `numbers`."""
        rows = np.empty(len(layout.tokens), np.int64)
        for number, path in zip(numbers, layout.paths, strict=True):
            rows[path] = self._rows[number]
        return self._states[torch.from_numpy(rows).to(self._states.device)]


@torch.no_grad()
def _computed(parent: Part, documents: Sequence[Document]) -> dict[str, Tensor]:
    states, size = [], 0
    rows: dict[int, np.ndarray] = {}
    for numbers in batches([document.inputs for document in documents], NODES, NODES):
        layout = Layout([documents[number] for number in numbers])
        states.append(parent(parent.embed(layout.tokens), layout.growth, trunk=True).cpu())
        rows |= {n: size + path for n, path in zip(numbers, layout.paths, strict=True)}
        size += len(layout.tokens)
    in_order = np.concatenate([rows[number] for number in range(len(documents))])
    return {"states": torch.cat(states), "rows": torch.from_numpy(in_order)}
