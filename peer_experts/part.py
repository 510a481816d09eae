"""Some or all of a Llama model, made of transformers' own layers, running over a forest."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, Cache, LlamaConfig, StaticLayer
from transformers.models.llama import modeling_llama as llama

from peer_experts.forest import Growth

EXPERT_LAYERS = 2
Tensors = Mapping[str, Tensor]  # by names such as `layers.3.mlp.up_proj.weight`


def layer_of(name: str) -> int | None:
    """None for the embeddings, the final norm and the head."""
    return int(name.split(".")[1]) if name.startswith("layers.") else None


def new_cache(config: LlamaConfig, nodes: int) -> Cache:
    """A layer takes its memory when it is first written to."""
    return Cache(layers=[StaticLayer(nodes) for _ in range(config.num_hidden_layers)])


def _attend(
    module: nn.Module,
    query: Tensor,  # [1, head, node, width]
    key: Tensor,  # [1, head, every node so far, width]
    value: Tensor,
    tiles: tuple[Tensor, Sequence[Tensor]],
    scaling: float,
    **_: Any,
) -> tuple[Tensor, None]:
    keys, masks = tiles
    nodes, counts = zip(*(mask.shape for mask in masks), strict=True)

    def gathered(every: Tensor) -> Any:
        if every.requires_grad:  # one gather has one backward pass
            return every.index_select(2, keys).split(counts, dim=2)
        return (every.index_select(2, own) for own in keys.split(counts))  # each stays in cache

    pieces = query.split(nodes, dim=2), gathered(key.contiguous()), gathered(value.contiguous())
    mixed = [
        nn.functional.scaled_dot_product_attention(*each, scale=scaling, enable_gqa=True)
        for each in zip(*pieces, masks, strict=True)
    ]
    return torch.cat([own.transpose(1, 2) for own in mixed], dim=1), None


AttentionInterface.register("forest", _attend)


class Part(nn.Module):
    """Holds exactly the given tensors, frozen and uncopied."""

    def __init__(self, config: LlamaConfig, tensors: Tensors) -> None:
        super().__init__()
        self.config = config = LlamaConfig.from_dict(config.to_dict(), attn_implementation="forest")
        numbers = sorted({n for n in map(layer_of, tensors) if n is not None})
        with torch.device("meta"):
            self.layers = nn.ModuleDict(
                {str(n): llama.LlamaDecoderLayer(config, n) for n in numbers}
            )
            if "norm.weight" in tensors:
                self.embed_tokens = nn.Embedding(config.vocab_size, config.hidden_size)
                self.norm = llama.LlamaRMSNorm(config.hidden_size, config.rms_norm_eps)
            if "lm_head.weight" in tensors:
                self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        self.load_state_dict(tensors, assign=True)
        self.rotary = llama.LlamaRotaryEmbedding(config).to(next(iter(tensors.values())).device)
        self.requires_grad_(False).eval()

    def embed(self, tokens: Sequence[int]) -> Tensor:
        return self.embed_tokens(torch.tensor(tokens, device=self.norm.weight.device))

    def logits(self, states: Tensor) -> Tensor:
        head = self.embed_tokens if self.config.tie_word_embeddings else self.lm_head
        return nn.functional.linear(self.norm(states), head.weight)

    def forward(
        self, states: Tensor, growth: Growth, cache: Cache | None = None, trunk: bool = False
    ) -> Tensor:
        """`states` [node, width] through these layers, or with `trunk` those before the expert's.

        The model's last layer returns the wanted nodes only. Without a cache, `growth` must be the
        whole forest.
        """
        device, depth = states.device, self.config.num_hidden_layers
        sizes = growth.tiles.tolist()
        flat = growth.sees.to(device).split([nodes * keys for nodes, keys in sizes])
        masks = [mask.view(size) for mask, size in zip(flat, sizes, strict=True)]
        context = {
            "attention_mask": (growth.keys.to(device), masks),
            "position_embeddings": self.rotary(states, growth.positions.to(device)[None]),
            "cache": cache,
        }
        x = states[None]
        layers: Any = self.layers
        for number, layer in layers.items():
            if trunk and int(number) >= depth - EXPERT_LAYERS:
                break
            if int(number) < depth - 1:
                x = layer(x, **context)
            else:
                x = x + layer.self_attn(layer.input_layernorm(x), **context)[0]
                x = x[:, growth.wanted.to(device)]
                x = x + layer.mlp(layer.post_attention_layernorm(x))
        return x[0]
