"""Initial weights that depend on the seed and the parameter's name, and on nothing else."""

import torch
from torch import Tensor, nn

from common.seeds import stream_seed


@torch.no_grad()
def draw(weight: Tensor, deviation: float, seed: int, name: str) -> None:
    """Fill `weight` from a normal distribution that is truncated at two standard deviations."""
    generator = torch.Generator().manual_seed(stream_seed(seed, "init", name))
    nn.init.trunc_normal_(weight, 0, deviation, -2 * deviation, 2 * deviation, generator)


def initialise(module: nn.Module, deviation: float, seed: int, prefix: str = "") -> None:
    """Draw each matrix and zero each bias. Equally named parameters start equal in any model."""
    for name, parameter in module.named_parameters(prefix):
        if parameter.ndim > 1:
            draw(parameter, deviation, seed, name)
        elif name.endswith("bias"):
            nn.init.zeros_(parameter)
