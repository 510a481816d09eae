"""The output of the frozen layers below the expert, computed once for all of training."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from common.study import write_with
from peer_experts.llama.chat import Document
from peer_experts.llama.document_tree import DocumentTree
from peer_experts.llama.layers import LlamaLayers
from peer_experts.llama.prefix_tree import batches
from peer_experts.llama.pretrained import read_tensors

PASS_NODES = 1024  # the most nodes in one forward pass
OnRead = Callable[[int], None]  # is told how many documents have been read so far


class FrozenStates:
    """Every document's hidden states, kept in `file` so that a resumed run can reuse them."""

    def __init__(
        self, parent: LlamaLayers, documents: Sequence[Document], file: Path, on_read: OnRead
    ) -> None:
        if not file.exists():
            computed = _run_frozen_layers(parent, documents, on_read)
            write_with(file, lambda path: safetensors.torch.save_file(computed, path))
        tensors = dict(read_tensors(file))
        self._states = tensors["states"].to(parent.norm.weight.device)  # [node, width]
        lengths = [len(document.inputs) for document in documents]
        self._rows = [rows.numpy() for rows in tensors["rows"].split(lengths)]

    def gather(self, indices: Sequence[int], tree: DocumentTree) -> Tensor:
        """The states [node, width] of `tree`, which holds the documents at `indices`."""
        rows = np.empty(len(tree.tokens), np.int64)
        for index, path in zip(indices, tree.paths, strict=True):
            rows[path] = self._rows[index]
        return self._states[torch.from_numpy(rows).to(self._states.device)]


@torch.no_grad()
def _run_frozen_layers(
    parent: LlamaLayers, documents: Sequence[Document], on_read: OnRead
) -> dict[str, Tensor]:
    """`states` [node, width], and `rows`: the row of `states` for each token of each document."""
    states, size = [], 0
    rows: dict[int, np.ndarray] = {}
    for indices in batches([document.inputs for document in documents], PASS_NODES, PASS_NODES):
        tree = DocumentTree([documents[index] for index in indices])
        states.append(parent(parent.embed(tree.tokens), tree.chunk, before_expert=True).cpu())
        rows |= {n: size + path for n, path in zip(indices, tree.paths, strict=True)}
        size += len(tree.tokens)
        on_read(len(rows))
    in_order = np.concatenate([rows[index] for index in range(len(documents))])
    return {"states": torch.cat(states), "rows": torch.from_numpy(in_order)}
