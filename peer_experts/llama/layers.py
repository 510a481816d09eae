"""Any subset of a Llama model's layers, built from transformers' own, run over a prefix tree."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, LlamaConfig
from transformers.models.llama import modeling_llama as llama

from peer_experts.llama.prefix_tree import Chunk

EXPERT_LAYERS = 2
Tensors = Mapping[str, Tensor]  # by names such as `layers.3.mlp.up_proj.weight`


def layer_of(name: str) -> int | None:
    """The number of a tensor's layer, or None for the embeddings, the final norm and the head."""
    return int(name.split(".")[1]) if name.startswith("layers.") else None


class KeyValues:
    """The keys and values of a tree's nodes. transformers' attention calls `update`."""

    def __init__(self) -> None:
        self._layers: dict[int, Tensor] = {}  # each [key or value, 1, head, node, width]
        self._start = self._capacity = 0

    def seek(self, start: int, capacity: int) -> None:
        """Keep the nodes before `start`, write the next there, and have room for `capacity`."""
        self._start, self._capacity = start, capacity

    def update(self, keys: Tensor, values: Tensor, layer: int, **_: Any) -> tuple[Tensor, Tensor]:
        new, start = torch.stack([keys, values]), self._start
        held = self._layers.get(layer, new[:, :, :, :0])
        if held.shape[3] < self._capacity:
            room = (0, 0, 0, self._capacity - start)
            held = self._layers[layer] = nn.functional.pad(held[:, :, :, :start], room)
        held[:, :, :, start : start + new.shape[3]] = new
        return held[0], held[1]


def _attend(
    module: nn.Module,
    query: Tensor,  # [1, head, node, width]
    key: Tensor,  # [1, head, every node so far, width]
    value: Tensor,
    tiles: tuple[Tensor, Sequence[Tensor]],
    scaling: float,
    **_: Any,
) -> tuple[Tensor, None]:
    """Attention over a prefix tree, one tile at a time. `tiles` holds their keys and masks."""
    keys, masks = tiles
    nodes, counts = zip(*(mask.shape for mask in masks), strict=True)

    def gathered(all_nodes: Tensor) -> Any:
        if all_nodes.requires_grad:  # A single gather needs only a single backward pass.
            return all_nodes.index_select(2, keys).split(counts, dim=2)
        # Gathered one at a time, each tile's keys stay in the processor's cache.
        return (all_nodes.index_select(2, piece) for piece in keys.split(counts))

    pieces = query.split(nodes, dim=2), gathered(key.contiguous()), gathered(value.contiguous())
    outputs = [
        nn.functional.scaled_dot_product_attention(*arguments, scale=scaling, enable_gqa=True)
        for arguments in zip(*pieces, masks, strict=True)
    ]
    return torch.cat([output.transpose(1, 2) for output in outputs], dim=1), None


AttentionInterface.register("prefix_tree", _attend)


class LlamaLayers(nn.Module):
    """The layers, and perhaps the embeddings and head, that `tensors` holds.

    The tensors are frozen, and are used without being copied.
    """

    def __init__(self, config: LlamaConfig, tensors: Tensors) -> None:
        super().__init__()
        self.config = config = LlamaConfig.from_dict(
            config.to_dict(), attn_implementation="prefix_tree"
        )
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

    def logits(self, states: Tensor, tokens: Tensor | slice = slice(None)) -> Tensor:
        head = self.embed_tokens if self.config.tie_word_embeddings else self.lm_head
        return nn.functional.linear(self.norm(states), head.weight[tokens])

    def forward(
        self,
        states: Tensor,
        chunk: Chunk,
        cache: KeyValues | None = None,
        before_expert: bool = False,
    ) -> Tensor:
        """Run `states` [node, width] through the layers held here.

        `before_expert` stops short of the layers that the expert replaces. The model's last layer
        returns only the scored nodes. Without a cache, `chunk` must be the whole tree.
        """
        device, depth = states.device, self.config.num_hidden_layers
        sizes = chunk.tiles.tolist()
        flat = chunk.masks.to(device).split([nodes * keys for nodes, keys in sizes])
        masks = [mask.view(size) for mask, size in zip(flat, sizes, strict=True)]
        context = {
            "attention_mask": (chunk.keys.to(device), masks),
            "position_embeddings": self.rotary(states, chunk.positions.to(device)[None]),
            "cache": cache,
        }
        x = states[None]
        layers: Any = self.layers
        for number, layer in layers.items():
            if before_expert and int(number) >= depth - EXPERT_LAYERS:
                break
            if int(number) < depth - 1:
                x = layer(x, **context)
            else:
                x = x + layer.self_attn(layer.input_layernorm(x), **context)[0]
                x = x[:, chunk.scored.to(device)]
                x = x + layer.mlp(layer.post_attention_layernorm(x))
        return x[0]
