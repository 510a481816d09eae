"""A low-rank update of a weight matrix, as in LoRA: the weight becomes `weight + up @ down`."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from common.models.initialisation import draw


class LowRankUpdate(NamedTuple):
    """The two factors of an update to a weight [outputs, inputs].

    There are three ways to apply it, which round differently: `attach` and `output` for training,
    and `merged_into` for serving.
    """

    down: Tensor  # [rank, inputs]
    up: Tensor  # [outputs, rank]

    @classmethod
    def initial(
        cls, weight: Tensor, rank: int, deviation: float, seed: int, name: str
    ) -> LowRankUpdate:
        """An update that changes nothing yet: `up` is zero, and `down` is drawn as by `draw`."""
        down = torch.empty(rank, weight.shape[1])
        draw(down, deviation, seed, name)
        return cls(down, torch.zeros(len(weight), rank))

    def attach(self, module: nn.Module, weight_name: str) -> None:
        """Make the factors parameters of `module`, which adds them to that weight on every use."""
        parametrize.register_parametrization(module, weight_name, _Parametrization(self))

    def output(self, inputs: Tensor, dtype: torch.dtype) -> Tensor:
        """What the update adds to a linear layer's output, from `inputs` [..., inputs].

        The full matrix is never formed, so no gradient is as large as the weight.
        """
        return inputs @ self.down.T.to(dtype) @ self.up.T.to(dtype)

    def merged_into(self, weight: Tensor) -> Tensor:
        """An updated copy of `weight`. The sum is taken in fp32 on the CPU, whatever its device."""
        return torch.addmm(weight.float().cpu(), self.up.cpu(), self.down.cpu()).to(weight)


class _Parametrization(nn.Module):
    def __init__(self, update: LowRankUpdate) -> None:
        super().__init__()
        self.down = nn.Parameter(update.down)
        self.up = nn.Parameter(update.up)

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.up @ self.down
