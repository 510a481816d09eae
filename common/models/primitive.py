"""The primitive-module family: a state that oracle-chosen modules update from chosen evidence.

    evidence = LN(fact + W·[entity(a), entity(b)])
    state    = LN(Wq·query + Wd·domain + Wa·[entity(x), entity(y)])
    state    = transition(state, evidence)      once for each step of the operation
    logits   = Linear(LN(state))

Subclasses differ only in which transition serves a domain and an operation. A batch holds

    query [row, position]   facts [row, step, position]   domain, operation, label [row]
    query_ids [row, 2]      fact_ids [row, step, 2]

with its rows grouped by domain–operation pair as a `Layout` describes, so routing never has
to read the data.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from common.models.encoder import StatementEncoder
from common.models.initialisation import draw, initialise
from common.models.linear import Linear
from common.models.lookup import SmallEmbedding, lookup_by_column
from common.models.module import SupervisedModule, weighted_mean
from common.models.reader import StatementReader
from common.training.fit import Batch


@dataclass(frozen=True)
class Architecture:
    tokens: int
    entities: int
    domains: int
    steps: tuple[int, ...]  # of each operation
    width: int = 64
    layers: int = 1
    heads: int = 4
    feed_forward: int = 128
    entity_width: int = 16
    domain_width: int = 16
    operation_width: int = 32
    hidden: int = 128
    modules: int = 8
    dropout: float = 0.0
    deviation: float = 0.08
    entity_deviation: float = 1.0


class Rows(NamedTuple):
    """Consecutive rows of one domain–operation pair."""

    domain: int
    operation: int
    size: int


Layout = tuple[Rows, ...]


class Transition(nn.Module):
    """u = LN([state, evidence]);  state = LN(state + sigmoid(Wg·u) * W2·GELU(W1·u))"""

    def __init__(self, width: int, evidence_width: int, hidden: int) -> None:
        super().__init__()
        self.input_norm = nn.LayerNorm(width + evidence_width)
        self.gate = Linear(width + evidence_width, width)
        self.up = Linear(width + evidence_width, hidden)
        self.down = Linear(hidden, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, state: Tensor, evidence: Tensor) -> Tensor:
        u = self.input_norm(torch.cat([state, evidence], dim=1))
        update = self.gate(u).sigmoid() * self.down(nn.functional.gelu(self.up(u)))
        updated: Tensor = self.norm(state + update)
        return updated


def group_by_pair(batch: Batch) -> tuple[Batch, Layout, Tensor]:
    """Sort a batch by pair. Return it with its layout and each row's original index."""
    pairs = torch.stack([batch["domain"], batch["operation"]], dim=1)
    present, pair_of_row, sizes = pairs.unique(dim=0, return_inverse=True, return_counts=True)
    order = pair_of_row.argsort(stable=True)
    layout = tuple(map(Rows._make, torch.cat([present, sizes[:, None]], dim=1).tolist()))
    return {key: rows[order] for key, rows in batch.items()}, layout, order


class PairClassifier(SupervisedModule):
    """`forward(batch, layout)` gives logits, and so does `logits(batch)` for rows in any order.

    `layout` here is that of the training batches. If it is empty, they may hold any rows.
    """

    modular = False  # one transition for each operation, so that the mechanism tests apply

    def __init__(self, size: Architecture, layout: Layout) -> None:
        super().__init__()
        self.size, self.layout = size, layout
        self.reader: StatementReader | None = None  # if one is set, it trains beside the network

    def logits(self, batch: Batch) -> Tensor:
        """Return the logits of false and true, [row, 2], for rows in any order."""
        grouped, layout, order = group_by_pair({k: v.to(self.device) for k, v in batch.items()})
        return self(grouped, layout)[order.argsort()]

    def mean_loss(self, batch: Batch) -> Tensor:
        return self.loss(self.logits(batch), batch)

    def training_step(self, batch: Batch, batch_idx: int = 0) -> Tensor:
        grouped, layout = (batch, self.layout) if self.layout else group_by_pair(batch)[:2]
        loss = self.training_loss(grouped, layout)
        return loss if self.reader is None else loss + self.reader.loss(grouped)

    def training_loss(self, batch: Batch, layout: Layout) -> Tensor:
        return self.loss(self(batch, layout), batch)

    def loss(self, logits: Tensor, batch: Batch) -> Tensor:
        losses = -lookup_by_column(batch["label"][None], logits.float().log_softmax(1).T)[0]
        return weighted_mean(losses, batch)


class PrimitiveNetwork(PairClassifier):
    def __init__(self, size: Architecture, layout: Layout = (), seed: int = 0) -> None:
        super().__init__(size, layout)
        encoder = (size.width, size.layers, size.heads, size.feed_forward, size.dropout)
        self.tokens = nn.Embedding(size.tokens, size.width)
        self.entities = SmallEmbedding(size.entities, size.entity_width)
        self.domains = SmallEmbedding(size.domains, size.domain_width)
        self.fact_encoder = StatementEncoder(*encoder)
        self.query_encoder = StatementEncoder(*encoder)
        self.fact_arguments = Linear(2 * size.entity_width, size.width)
        self.evidence_norm = nn.LayerNorm(size.width)
        # Wq, Wd and Wa side by side.
        self.start = Linear(size.width + size.domain_width + 2 * size.entity_width, size.width)
        self.state_norm = nn.LayerNorm(size.width)
        self.head = nn.Sequential(nn.LayerNorm(size.width), Linear(size.width, 2))
        initialise(self, size.deviation, seed)
        draw(self.entities.weight, size.entity_deviation, seed, "entities.weight")
        self.transitions = nn.ModuleList(self.build_transitions(seed))

    def build_transitions(self, seed: int) -> list[Transition]:
        raise NotImplementedError

    def route(self, domain: int, operation: int) -> int:
        """The index of the transition that serves a domain–operation pair."""
        raise NotImplementedError

    def transition(self, seed: int, name: str, extra_inputs: int = 0) -> Transition:
        """A new transition, initialised from the stream `name`."""
        module = Transition(self.size.width, self.size.width + extra_inputs, self.size.hidden)
        initialise(module, self.size.deviation, seed, prefix=name)
        return module

    def transition_input(self, evidence: Tensor, operation: int) -> Tensor:
        return evidence

    def apply_transition(self, module: int, state: Tensor, evidence: Tensor) -> Tensor:
        updated: Tensor = self.transitions[module](state, evidence)
        return updated

    def encode(self, encoder: str, statements: Tensor) -> Tensor:
        vectors: Tensor = self.get_submodule(encoder)(statements, self.tokens.weight)
        return vectors

    def forward(self, batch: Batch, layout: Layout) -> Tensor:
        """Logits of false and true: [row, 2]."""
        sizes = [rows.size for rows in layout]
        states = list(self.initial_state(batch).split(sizes))
        for evidence in self.evidence(batch, layout):
            routed = defaultdict(list)
            for index in evidence:
                routed[self.route(layout[index].domain, layout[index].operation)].append(index)
            for module, indices in routed.items():
                inputs = [self.transition_input(evidence[i], layout[i].operation) for i in indices]
                state = torch.cat([states[i] for i in indices])
                updated = self.apply_transition(module, state, torch.cat(inputs))
                for i, pair_state in zip(
                    indices, updated.split([sizes[i] for i in indices]), strict=True
                ):
                    states[i] = pair_state
        logits: Tensor = self.head(torch.cat(states))
        return logits

    def initial_state(self, batch: Batch) -> Tensor:
        query = self.encode("query_encoder", batch["query"])
        context = [self.domains(batch["domain"]), self.entities(batch["query_ids"]).flatten(1)]
        state: Tensor = self.state_norm(self.start(torch.cat([query, *context], dim=1)))
        return state

    def evidence(self, batch: Batch, layout: Layout) -> list[dict[int, Tensor]]:
        """For each step, the evidence [row, width] of each entry of `layout` that takes that step.

        Only facts that a step reads are encoded, all in one pass.
        """
        steps = [self.size.steps[rows.operation] for rows in layout]
        read = [(step, i) for step in range(max(steps)) for i, n in enumerate(steps) if step < n]

        def gather(key: str) -> Tensor:
            by_pair = batch[key].split([rows.size for rows in layout])
            return torch.cat([by_pair[i][:, step] for step, i in read])

        facts = self.encode("fact_encoder", gather("facts"))
        arguments = self.fact_arguments(self.entities(gather("fact_ids")).flatten(1))
        vectors = self.evidence_norm(facts + arguments).split([layout[i].size for _, i in read])
        by_step: list[dict[int, Tensor]] = [{} for _ in range(max(steps))]
        for (step, i), vector in zip(read, vectors, strict=True):
            by_step[step][i] = vector
        return by_step
