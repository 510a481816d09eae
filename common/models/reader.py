"""A network that reads from a statement's text what an oracle would supply: its ids and domain."""

import torch
from torch import Tensor, nn

from common.models.encoder import StatementEncoder
from common.models.initialisation import initialise
from common.models.linear import Linear
from common.training.fit import Batch

WIDTH, LAYERS, HEADS, DEVIATION = 64, 2, 4, 0.08
STRIDE = 8  # it learns from one row in this many, since reading is the easy part


class StatementReader(nn.Module):
    """It learns from a primitive network's batches, in which each id must follow from a name."""

    def __init__(self, tokens: int, entities: int, domains: int, seed: int) -> None:
        super().__init__()
        self.sizes = [entities, entities, domains]
        self.tokens = nn.Embedding(tokens, WIDTH)
        self.encoder = StatementEncoder(WIDTH, LAYERS, HEADS, WIDTH, dropout=0)
        self.head = Linear(WIDTH, sum(self.sizes))
        initialise(self, DEVIATION, seed, prefix="reader")

    def forward(self, statements: Tensor) -> list[Tensor]:
        """Logits [statement, choice] of the first entity's id, the second's, and the domain."""
        return [*self.head(self.encoder(statements, self.tokens.weight)).split(self.sizes, dim=1)]

    def read(self, statements: Tensor) -> tuple[Tensor, Tensor]:
        """The ids [statement, 2] and the domain [statement] of tokens [statement, position]."""
        *ids, domain = (logits.argmax(1) for logits in self(statements))
        return torch.stack(ids, dim=1), domain

    def loss(self, batch: Batch) -> Tensor:
        """Only a query teaches the domain, since a fact may be written in another's notation."""
        rows = {key: value[::STRIDE] for key, value in batch.items()}
        queries, facts = rows["query"], rows["facts"].flatten(0, 1)
        facts = nn.functional.pad(facts, (0, queries.shape[1] - facts.shape[1]))
        ids = torch.cat([rows["query_ids"], rows["fact_ids"].flatten(0, 1)])
        first, second, domain = self(torch.cat([queries, facts]))
        taught = (first, ids[:, 0]), (second, ids[:, 1]), (domain[: len(queries)], rows["domain"])
        return torch.stack([nn.functional.cross_entropy(x.float(), y) for x, y in taught]).mean()
