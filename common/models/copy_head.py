"""A gated attention whose weights go straight to the attended tokens' probabilities.

An ordinary output layer can only write a symbol in a place where it has learnt to. This one can
write any symbol that it can point at.
"""

import torch
from torch import Tensor, nn

from common.models.linear import Linear

FLOOR = 1e-30  # keeps the logarithm and its gradient finite


class CopyHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale = width**-0.5
        self.keys = nn.Sequential(nn.LayerNorm(width), Linear(width, width, bias=False))
        self.query = Linear(width, width)
        self.gate = Linear(width, 1)

    def forward(
        self, written: Tensor, state: Tensor, keys: Tensor, tokens: Tensor, bias: Tensor
    ) -> Tensor:
        """Mix the output layer's log-probabilities `written` [row, query, token] with copying."""
        # state: [row, query, width]; keys: [row, position, width]; tokens: [row, position]
        attention = ((self.query(state) @ keys.mT).float() * self.scale + bias).softmax(2)
        places = tokens[:, None].expand(attention.shape)
        copied = torch.zeros_like(written).scatter_add(2, places, attention)
        gate = self.gate(state).float()
        mixed: Tensor = gate.sigmoid() * copied + (-gate).sigmoid() * written.exp()
        return (mixed + FLOOR).log()
