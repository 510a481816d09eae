"""Which owner holds which of a graph's weights, and running one owner's shard.

A graph's tensors are named `<model>/<name>`. The models are `interpreter`, `expert`, and either
`parent` or `update`, the low-rank update that turns the interpreter into the parent.
"""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from transformers import LlamaConfig

from peer_experts.llama.layers import KeyValues, LlamaLayers, Tensors, layer_of
from peer_experts.llama.lora import merged
from peer_experts.llama.prefix_tree import Chunk
from peer_experts.serving.placement import EXPERT_OWNER

# The fractions of a model's depth at which owners 1 and 2 begin. Owner 0 holds the layers before
# them, the embeddings and the head.
SHARD_STARTS = (1 / 4, 5 / 8)
Configs = Mapping[str, LlamaConfig]  # of `interpreter` and `parent`


class Route(IntEnum):
    """The layers that a pass runs through. The expert's route begins in the parent's layers."""

    INTERPRETER = 0
    PARENT = 1
    EXPERT = 2

    @property
    def model(self) -> str:
        """The model whose tokeniser, first layers and head this route uses."""
        return "interpreter" if self is Route.INTERPRETER else "parent"


class Step(NamedTuple):
    """One forward pass of one batch."""

    route: Route
    cache_id: int  # Each batch in flight has a key-value cache of its own.
    capacity: int  # the most nodes that the batch's cache must hold
    chunk: Chunk


class Network(Protocol):
    """Runs steps, and returns their logits [scored node, vocabulary] in the same order."""

    in_flight: int

    def send(self, step: Step, tokens: Sequence[int]) -> None: ...

    def receive(self, route: Route) -> Tensor: ...


def owner_of(key: str, configs: Configs) -> int:
    """The rank of the owner that holds the tensor named `key`."""
    model, _, name = key.partition("/")
    if model == "expert":
        return EXPERT_OWNER
    depth = configs["interpreter" if model == "interpreter" else "parent"].num_hidden_layers
    return sum((layer_of(name) or 0) >= round(depth * start) for start in SHARD_STARTS)


class Shard:
    """The layers of each model that one process holds, with their key-value caches."""

    def __init__(self, configs: Configs, tensors: Tensors) -> None:
        models: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            model, _, name = key.partition("/")
            models[model][name] = tensor
        if "interpreter" in models and "parent" not in models:
            models["parent"] = merged(models["interpreter"], models.pop("update", {}))
        self.configs = configs
        # States are cast to it on arrival, since an owner on another device may have another.
        self._dtype = next((t.dtype for held in models.values() for t in held.values()), None)
        self.layers = {
            model: LlamaLayers(configs.get(model, configs["parent"]), model_tensors)
            for model, model_tensors in models.items()
        }
        self._caches: dict[int, KeyValues] = {}

    @torch.inference_mode()
    def advance(self, step: Step, states: Tensor) -> Tensor:
        """Run `states` [node, width] through this shard's layers of the step's route."""
        route, chunk, states = step.route, step.chunk, states.to(dtype=self._dtype)
        if chunk.start == 0:
            self._caches[step.cache_id] = KeyValues()
        cache = self._caches[step.cache_id]
        cache.seek(chunk.start, step.capacity)
        if layers := self.layers.get(route.model):
            states = layers(states, chunk, cache, before_expert=route is Route.EXPERT)
        if route is Route.EXPERT and (expert := self.layers.get("expert")):
            states = expert(states, chunk, cache)
        return states

    def embed_and_advance(self, step: Step, tokens: Sequence[int]) -> Tensor:
        return self.advance(step, self.layers[step.route.model].embed(tokens))

    def logits(self, route: Route, states: Tensor) -> Tensor:
        return self.layers[route.model].logits(states.to(dtype=self._dtype))


class Unsharded:
    """A `Network` that holds a whole graph in one process."""

    in_flight = 1

    def __init__(self, shard: Shard) -> None:
        self.shard = shard
        self._done: deque[Tensor] = deque()

    def send(self, step: Step, tokens: Sequence[int]) -> None:
        self._done.append(self.shard.embed_and_advance(step, tokens))

    def receive(self, route: Route) -> Tensor:
        return self.shard.logits(route, self._done.popleft())
