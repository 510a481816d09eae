"""Who holds which weights of a graph, and running a holder's share of a route.

A graph's tensors are named `<model>/<name>`. Its models are `interpreter`, `expert`, and either
`parent` or `update`, which makes the parent of the interpreter.
"""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from transformers import Cache, LlamaConfig

from peer_experts.forest import Growth
from peer_experts.low_rank import merged
from peer_experts.part import Part, Tensors, layer_of, new_cache

EXPERT_OWNER = 3
BOUNDS = (1 / 4, 5 / 8)  # of the depth, where owners 1 and 2 begin; owner 0 also has both ends
Configs = Mapping[str, LlamaConfig]  # of `interpreter` and `parent`


class Route(IntEnum):
    INTERPRETER = 0
    PARENT = 1
    EXPERT = 2

    @property
    def model(self) -> str:
        """The one that it starts in."""
        return "interpreter" if self is Route.INTERPRETER else "parent"


class Step(NamedTuple):
    """One pass of one batch."""

    route: Route
    slot: int  # batches in flight have different ones
    capacity: int  # the most nodes that the batch can come to
    growth: Growth


class Network(Protocol):
    """Logits [wanted, token] come back in the order in which their steps were sent."""

    in_flight: int

    def send(self, step: Step, tokens: Sequence[int]) -> None: ...

    def receive(self, route: Route) -> Tensor: ...


def owner_of(key: str, configs: Configs) -> int:
    model, _, name = key.partition("/")
    if model == "expert":
        return EXPERT_OWNER
    depth = configs["interpreter" if model == "interpreter" else "parent"].num_hidden_layers
    return sum((layer_of(name) or 0) >= round(depth * bound) for bound in BOUNDS)


class Share:
    def __init__(self, configs: Configs, tensors: Tensors) -> None:
        models: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            model, _, name = key.partition("/")
            models[model][name] = tensor
        if "interpreter" in models and "parent" not in models:
            models["parent"] = merged(models["interpreter"], models.pop("update", {}))
        self.configs = configs
        self.parts = {m: Part(configs.get(m, configs["parent"]), own) for m, own in models.items()}
        self._caches: dict[int, Cache] = {}

    @torch.inference_mode()
    def advance(self, step: Step, states: Tensor) -> Tensor:
        route, growth = step.route, step.growth
        if growth.start == 0:
            self._caches[step.slot] = new_cache(self.configs[route.model], step.capacity)
        cache = self._caches[step.slot]
        if part := self.parts.get(route.model):
            states = part(states, growth, cache, trunk=route is Route.EXPERT)
        if route is Route.EXPERT and (expert := self.parts.get("expert")):
            states = expert(states, growth, cache)
        return states

    def begin(self, step: Step, tokens: Sequence[int]) -> Tensor:
        return self.advance(step, self.parts[step.route.model].embed(tokens))

    def end(self, route: Route, states: Tensor) -> Tensor:
        return self.parts[route.model].logits(states)


class Unsplit:
    """A whole graph in one process."""

    in_flight = 1

    def __init__(self, share: Share) -> None:
        self.share = share
        self._done: deque[Tensor] = deque()

    def send(self, step: Step, tokens: Sequence[int]) -> None:
        self._done.append(self.share.begin(step, tokens))

    def receive(self, route: Route) -> Tensor:
        return self.share.end(route, self._done.popleft())
