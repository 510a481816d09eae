"""A reference decoder on `nn.TransformerEncoder`, which runs every layer at every position."""

import torch
from torch import Tensor, nn

from benchmarks.plain_layers import plain_layers
from common.models.decoder import DecoderSize
from common.training.fit import Batch


class PlainDecoder(nn.Module):
    def __init__(self, size: DecoderSize) -> None:
        super().__init__()
        self.tokens = nn.Embedding(size.tokens, size.width)
        self.positions = nn.Embedding(size.positions, size.width)
        self.encoder = plain_layers(size)
        self.norm = nn.LayerNorm(size.width)
        self.head = nn.Linear(size.width, size.tokens)

    def forward(self, tokens: Tensor) -> Tensor:
        length = tokens.shape[1]
        mask = nn.Transformer.generate_square_subsequent_mask(length, tokens.device)
        x = self.encoder(self.tokens(tokens) + self.positions.weight[:length], mask, is_causal=True)
        logits: Tensor = self.head(self.norm(x))
        return logits

    def loss(self, batch: Batch) -> Tensor:
        tokens, scored = batch["tokens"], batch["scored"][:, 1:]
        logits = self(tokens[:, :-1]).flatten(0, 1)
        losses = nn.functional.cross_entropy(logits, tokens[:, 1:].flatten(), reduction="none")
        return torch.mean((losses.view_as(scored) * scored).sum(1) / scored.sum(1))
