"""A reference decoder on `nn.TransformerEncoder`, which runs every layer at every position."""

import torch
import torch.nn.functional as F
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

    def next_logits(self, tokens: Tensor, cache: dict[int, Tensor]) -> Tensor:
        """The logits [row, token] after a prompt, or after one more token if `cache` has the rest.

        `nn.TransformerEncoder` keeps no cache, so this runs its layers' parts one by one.
        """
        start = cache[0].shape[3] if cache else 0
        x = self.tokens(tokens) + self.positions.weight[start : start + tokens.shape[1]]
        for depth, layer in enumerate(self.encoder.layers):
            attention = layer.self_attn
            qkv = F.linear(layer.norm1(x), attention.in_proj_weight, attention.in_proj_bias)
            qkv = qkv.unflatten(2, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4)
            cache[depth] = torch.cat([cache[depth], qkv[1:]], dim=3) if start else qkv[1:]
            keys, values = cache[depth]
            mixed = F.scaled_dot_product_attention(qkv[0], keys, values, is_causal=not start)
            x = x + attention.out_proj(mixed.transpose(1, 2).flatten(2))
            x = x + layer.linear2(F.gelu(layer.linear1(layer.norm2(x))))
        logits: Tensor = self.head(self.norm(x[:, -1]))
        return logits

    def loss(self, batch: Batch) -> Tensor:
        tokens, scored = batch["tokens"], batch["scored"][:, 1:]
        logits = self(tokens[:, :-1]).flatten(0, 1)
        losses = F.cross_entropy(logits, tokens[:, 1:].flatten(), reduction="none")
        return torch.mean((losses.view_as(scored) * scored).sum(1) / scored.sum(1))
