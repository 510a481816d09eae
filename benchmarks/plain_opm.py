"""OPM written straight from its protocol: `nn.TransformerEncoder`, all 8 facts, 12 tokens.

`GatheredOpm` is what a researcher who cares about speed would make of that.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from benchmarks.plain_layers import plain_layers
from common.models.primitive import Architecture
from common.training.fit import Batch
from opm.inputs import encode
from opm.task.notation import tokenise

LENGTH = 12


class PlainEncoder(nn.Module):
    def __init__(self, size: Architecture) -> None:
        super().__init__()
        self.positions = nn.Embedding(LENGTH, size.width)
        self.encoder = plain_layers(size)
        self.norm = nn.LayerNorm(size.width)

    def forward(self, tokens: Tensor, table: nn.Embedding) -> Tensor:
        x = table(tokens) + self.positions.weight[: tokens.shape[1]]
        x = self.encoder(x, src_key_padding_mask=tokens == 0)
        encoded: Tensor = self.norm(x[:, 0])
        return encoded


class PlainTransition(nn.Module):
    def __init__(self, size: Architecture, inputs: int) -> None:
        super().__init__()
        self.input_norm, self.norm = nn.LayerNorm(inputs), nn.LayerNorm(size.width)
        self.gate = nn.Linear(inputs, size.width)
        self.up, self.down = nn.Linear(inputs, size.hidden), nn.Linear(size.hidden, size.width)

    def forward(self, state: Tensor, evidence: Tensor) -> Tensor:
        u = self.input_norm(torch.cat([state, evidence], dim=1))
        update = torch.sigmoid(self.gate(u)) * self.down(nn.functional.gelu(self.up(u)))
        updated: Tensor = self.norm(state + update)
        return updated


class PlainOpm(nn.Module):
    def __init__(self, size: Architecture, condition: str) -> None:
        super().__init__()
        self.size, self.condition = size, condition
        self.tokens = nn.Embedding(size.tokens, size.width)
        self.entities = nn.Embedding(size.entities, size.entity_width)
        self.domains = nn.Embedding(size.domains, size.domain_width)
        self.fact_encoder, self.query_encoder = PlainEncoder(size), PlainEncoder(size)
        self.fact_arguments = nn.Linear(2 * size.entity_width, size.width)
        self.start = nn.Linear(size.width + size.domain_width + 2 * size.entity_width, size.width)
        self.evidence_norm, self.state_norm = nn.LayerNorm(size.width), nn.LayerNorm(size.width)
        self.head = nn.Sequential(nn.LayerNorm(size.width), nn.Linear(size.width, 2))
        inputs, count = 2 * size.width, size.modules
        if condition == "domain_generalist":
            self.operations = nn.Embedding(len(size.steps), size.operation_width)
            inputs, count = inputs + size.operation_width, size.domains
        elif condition != "opm_shared":
            count *= size.domains
        self.transitions = nn.ModuleList(PlainTransition(size, inputs) for _ in range(count))

    @classmethod
    def inputs(cls, examples: pd.DataFrame) -> dict[str, Tensor]:
        facts = [tokenise(examples[name], LENGTH) for name in examples if name.startswith("fact_")]
        return GatheredOpm.inputs(examples) | {
            "query": torch.tensor(tokenise(examples["query"], LENGTH)),
            "facts": torch.tensor(np.stack(facts, axis=1)),
        }

    def selected_facts(self, batch: Batch) -> Tensor:
        """The vector [row, step, width] of the fact that each step reads."""
        facts = self.fact_encoder(batch["facts"].flatten(0, 1), self.tokens)
        facts = facts.unflatten(0, batch["facts"].shape[:2])
        return facts[torch.arange(len(facts))[:, None], batch["evidence"]]

    def loss(self, batch: Batch) -> Tensor:
        return nn.functional.cross_entropy(self(batch), batch["label"])

    def compile_encoders(self) -> None:
        """They do nearly all the work, and only their shapes are fixed."""
        self.fact_encoder.compile(dynamic=False)
        self.query_encoder.compile(dynamic=False)

    def forward(self, batch: Batch) -> Tensor:
        domain, operation, facts = batch["domain"], batch["operation"], self.selected_facts(batch)
        query = self.query_encoder(batch["query"], self.tokens)
        ids = self.entities(batch["query_ids"]).flatten(1)
        state = self.state_norm(self.start(torch.cat([query, self.domains(domain), ids], dim=1)))
        route = {"opm_shared": operation, "domain_generalist": domain}.get(
            self.condition, domain * self.size.modules + operation
        )
        for step in range(2):
            position = batch["evidence"][:, step]
            arguments = self.fact_arguments(self.entities(batch["fact_ids"][:, step]).flatten(1))
            evidence = self.evidence_norm(facts[:, step] + arguments)
            if self.condition == "domain_generalist":
                evidence = torch.cat([evidence, self.operations(operation)], dim=1)
            following = state.clone()
            for index, module in enumerate(self.transitions):
                rows = (route == index) & (position >= 0)
                if rows.any():
                    following[rows] = module(state[rows], evidence[rows])
            state = following
        logits: Tensor = self.head(state)
        return logits


class GatheredOpm(PlainOpm):
    """Encodes only the facts that are read, and pads statements only to the longest."""

    @classmethod
    def inputs(cls, examples: pd.DataFrame) -> dict[str, Tensor]:
        evidence = torch.tensor(examples[["evidence_0", "evidence_1"]].to_numpy(np.int64))
        return encode(examples) | {"evidence": evidence}

    def selected_facts(self, batch: Batch) -> Tensor:
        read = batch["evidence"] >= 0
        vectors = self.fact_encoder(batch["facts"][read], self.tokens)
        return vectors.new_zeros(*read.shape, self.size.width).index_put((read,), vectors)
