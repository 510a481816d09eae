"""A pre-norm transformer block for short sequences.

Attention is written as plain matrix products: the backward pass of fused attention loops over the
members of a pack. The shortcuts here are exact, and each is tested against `nn.TransformerEncoder`.
"""

import torch
from torch import Tensor, nn

from common.models.linear import Linear, linear
from common.models.lookup import lookup, lookup_by_column
from common.training.dropout import Dropout

VECTOR = 16  # floats in the widest CPU register


def mask_to_bias(mask: Tensor) -> Tensor:
    """Return the attention bias that hides the positions where `mask` is true."""
    return torch.where(mask, -torch.inf, 0.0)


def _softmax(scores: Tensor) -> Tensor:
    """Softmax over the last dimension. On CPU, one shorter than `VECTOR` is moved first.

    Left in the last place, such a short dimension is ten times slower.
    """
    if scores.is_cpu and scores.shape[-1] < VECTOR and not torch.compiler.is_compiling():
        return scores.movedim(-1, 0).softmax(0).movedim(0, -1).contiguous()
    return scores.softmax(-1)


class Block(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.scale = heads, (width // heads) ** -0.5
        self.attention_norm = nn.LayerNorm(width)
        self.qkv = Linear(width, 3 * width)
        self.out = Linear(width, width)
        self.mlp_norm = nn.LayerNorm(width)
        self.up = Linear(width, hidden)
        self.down = Linear(hidden, width)
        self.drop_attention, self.drop_out = Dropout(dropout), Dropout(dropout)
        self.drop_up, self.drop_down = Dropout(dropout), Dropout(dropout)

    @property
    def takes_shortcuts(self) -> bool:
        """False if a layer has a hook or an adapter, which the shortcuts would bypass."""
        layers = (self, self.attention_norm, self.qkv, self.out, self.mlp_norm, self.up, self.down)
        hooked = any(layer._forward_hooks or layer._forward_pre_hooks for layer in layers)
        return not hooked and type(self.qkv).forward is Linear.forward

    def forward(self, x: Tensor, bias: Tensor, qkv: Tensor | None = None) -> Tensor:
        # x: [sequence, position, width]; bias: broadcasts to [sequence, head, position, position]
        if qkv is None:
            qkv = self.qkv(self.attention_norm(x))
        q, k, v = qkv.chunk(3, dim=2)
        return self._finish(x, self.attend(q, k, v, bias))

    def by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(2, (self.heads, -1)).transpose(1, 2)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
        q, k, v = map(self.by_head, (q, k, v))
        return (self._attention(q @ k.mT, bias) @ v).transpose(1, 2).flatten(2)

    def one_position(self, x: Tensor, position: int, bias: Tensor) -> Tensor:
        """Compute `forward(x, bias)[:, position]` alone. `bias` is that position's row.

        With one query, the key projection can move onto the query and the value projection can
        follow the mixing. The key's bias is the same for all positions, so softmax ignores it.
        """
        if not self.takes_shortcuts:
            return self(x, bias.unsqueeze(-2))[:, position]
        normed = self.attention_norm(x)
        to_q, to_k, to_v = self.qkv.weight.chunk(3)
        q_bias, _, v_bias = self.qkv.bias.chunk(3)
        q = linear(normed[:, position], to_q, q_bias).unflatten(1, (self.heads, -1))
        probe = torch.einsum("nhe,hed->nhd", q, to_k.unflatten(0, (self.heads, -1)))
        attention = self._attention(probe @ normed.mT, bias)  # [sequence, head, position]
        mixed = torch.einsum(
            "nhd,hed->nhe", attention @ normed, to_v.unflatten(0, (self.heads, -1))
        )
        mixed = mixed + attention.sum(2, keepdim=True) * v_bias.unflatten(0, (self.heads, -1))
        return self._finish(x[:, position], mixed.flatten(1))

    def embedded_qkv(self, tokens: Tensor, table: Tensor, positions: Tensor) -> Tensor:
        """Project `table[tokens] + positions`, with one product for each row of the table.

        Layer norm is linear apart from its scale, which is one number for each token and position.
        """
        norm = self.attention_norm
        table, positions = (
            embedding - embedding.mean(1, keepdim=True) for embedding in (table, positions)
        )
        variance = (table[:, None] + positions).square().mean(2)  # [token, position]
        scale = lookup_by_column(tokens, (variance + norm.eps).rsqrt())
        by_token = linear(table * norm.weight, self.qkv.weight)
        by_position = linear(positions * norm.weight, self.qkv.weight)
        summed = lookup(tokens, by_token) + by_position
        return torch.addcmul(self.qkv(norm.bias), summed, scale[..., None].to(summed.dtype))

    def _attention(self, scores: Tensor, bias: Tensor) -> Tensor:
        weights: Tensor = self.drop_attention(_softmax(scores * self.scale + bias))
        return weights

    def _finish(self, x: Tensor, mixed: Tensor) -> Tensor:
        x = x + self.drop_out(self.out(mixed))
        hidden = self.drop_up(nn.functional.gelu(self.up(self.mlp_norm(x))))
        x = x + self.drop_down(self.down(hidden))
        return x
