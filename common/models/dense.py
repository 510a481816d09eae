"""One ordinary transformer over a primitive network's inputs, without modules or steps.

    [operation + domain] [query ...] [first fact ...] [second fact ...]

Each statement's marker also carries its entity ids. The label is read at the first position.
"""

import torch
from torch import Tensor, nn

from common.models.block import Block, mask_to_bias
from common.models.encoder import PADDING, POSITIONS
from common.models.initialisation import draw, initialise
from common.models.linear import Linear
from common.models.primitive import Architecture, Layout, PairClassifier
from common.training.fit import Batch

STATEMENTS = 3


class DenseTransformer(PairClassifier):
    """Has one layer more than a primitive network's encoders, in place of the transitions."""

    steps: Tensor

    def __init__(self, size: Architecture, layout: Layout = (), seed: int = 0) -> None:
        super().__init__(size, layout)
        self.tokens = nn.Embedding(size.tokens, size.width)
        self.entities = nn.Embedding(size.entities, size.entity_width)
        self.domains = nn.Embedding(size.domains, size.width)
        self.operations = nn.Embedding(len(size.steps), size.width)
        self.positions = nn.Embedding(STATEMENTS * POSITIONS, size.width)
        self.arguments = nn.ModuleList(
            Linear(2 * size.entity_width, size.width) for _ in range(STATEMENTS)
        )
        self.blocks = nn.ModuleList(
            Block(size.width, size.heads, size.feed_forward, size.dropout)
            for _ in range(size.layers + 1)
        )
        self.head = nn.Sequential(nn.LayerNorm(size.width), Linear(size.width, 2))
        self.register_buffer("steps", torch.tensor(size.steps), persistent=False)
        initialise(self, size.deviation, seed)
        draw(self.entities.weight, size.entity_deviation, seed, "entities.weight")

    def forward(self, batch: Batch, layout: Layout) -> Tensor:
        """Logits of false and true: [row, 2]."""
        task = self.operations(batch["operation"]) + self.domains(batch["domain"])
        segments, masked = (
            [task[:, None]],
            [torch.zeros_like(batch["query"][:, :1], dtype=torch.bool)],
        )
        statements = (batch["query"], *batch["facts"].unbind(1))
        ids = (batch["query_ids"], *batch["fact_ids"].unbind(1))
        for number, (tokens, entity_ids) in enumerate(zip(statements, ids, strict=True)):
            x = self.tokens(tokens)
            arguments = self.arguments[number](self.entities(entity_ids).flatten(1))
            segments += [x[:, :1] + arguments[:, None], x[:, 1:]]
            masked.append((tokens == PADDING) | (self.steps[batch["operation"]] < number)[:, None])
        x = torch.cat(segments, dim=1)
        x, bias = (
            x + self.positions.weight[: x.shape[1]],
            mask_to_bias(torch.cat(masked, 1))[:, None],
        )
        blocks: list[Block] = [*self.blocks]
        for block in blocks[:-1]:
            x = block(x, bias[:, None])
        logits: Tensor = self.head(blocks[-1].one_position(x, 0, bias))
        return logits
