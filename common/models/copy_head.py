"""A copy head: attention over the text so far, whose weights become its tokens' probabilities.

An ordinary output layer can only write a symbol in a place where it has learnt to. A copy head can
write any symbol that it can point at. A learnt gate mixes the two, as in a pointer-generator.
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
        self, generated: Tensor, states: Tensor, keys: Tensor, tokens: Tensor, bias: Tensor
    ) -> Tensor:
        """Mix the output layer's log-probabilities `generated` [row, query, token] with copying."""
        # states: [row, query, width]; keys: [row, position, width]; tokens: [row, position]
        # bias: [query, position], which hides later positions
        attention = ((self.query(states) @ keys.mT).float() * self.scale + bias).softmax(2)
        attended_tokens = tokens[:, None].expand(attention.shape)
        copied = torch.zeros_like(generated).scatter_add(2, attended_tokens, attention)
        gate = self.gate(states).float()
        mixed: Tensor = gate.sigmoid() * copied + (-gate).sigmoid() * generated.exp()
        return (mixed + FLOOR).log()
