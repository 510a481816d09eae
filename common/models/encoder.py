"""A transformer that reads one short statement into one vector."""

from torch import Tensor, nn

from common.models.block import Block, mask_to_bias
from common.models.lookup import lookup

PADDING = 0
POSITIONS = 12


class StatementEncoder(nn.Module):
    """Statements start with a marker token, whose final state is the result."""

    def __init__(self, width: int, layers: int, heads: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.positions = nn.Embedding(POSITIONS, width)
        self.blocks = nn.ModuleList(Block(width, heads, hidden, dropout) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, table: Tensor) -> Tensor:
        # tokens: [statement, position]; table: [token, width]
        positions = self.positions.weight[: tokens.shape[1]]
        x = lookup(tokens, table) + positions
        bias = mask_to_bias(tokens == PADDING)[:, None, None]
        blocks: list[Block] = [*self.blocks]
        for depth, block in enumerate(blocks[:-1]):
            embedded = depth == 0 and block.takes_shortcuts
            x = block(x, bias, block.embedded_qkv(tokens, table, positions) if embedded else None)
        encoded: Tensor = self.norm(blocks[-1].one_position(x, 0, bias[:, 0]))
        return encoded
