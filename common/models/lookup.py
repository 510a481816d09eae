"""Reading rows of a small table, in a form whose gradient suits a GPU.

The deterministic gradient of an embedding sorts its indices and adds the repeats one at a time, and
cannot be part of a CUDA graph. That of a product with one-hot rows is one more product.
"""

import torch
from torch import Tensor, nn


def is_compiling_for_gpu(x: Tensor) -> bool:
    return x.is_cuda and torch.compiler.is_compiling()


def _one_hot(indices: Tensor, table: Tensor) -> Tensor:
    return (indices[..., None] == torch.arange(len(table), device=table.device)).to(table.dtype)


def lookup(indices: Tensor, table: Tensor) -> Tensor:
    """Return `table[indices]`."""
    if not is_compiling_for_gpu(table):
        return nn.functional.embedding(indices, table)
    with torch.autocast(table.device.type, enabled=False):  # a look-up rounds nothing
        return (_one_hot(indices.flatten(), table) @ table).unflatten(0, indices.shape)


def lookup_by_column(indices: Tensor, table: Tensor) -> Tensor:
    """Return `table[indices[row, column], column]` for each row and column."""
    if not is_compiling_for_gpu(table):
        return table.gather(0, indices)
    return (_one_hot(indices, table) * table.T).sum(2)


class SmallEmbedding(nn.Embedding):
    def forward(self, input: Tensor) -> Tensor:
        return lookup(input, self.weight)
