"""Dropout that works in a pack, since its masks can be drawn outside `vmap`."""

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """`nn.Dropout` for a model that should train in packs. Call each instance once in a step."""

    mask: Tensor | None  # a pack supplies it

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.register_buffer("mask", None, persistent=False)

    @property
    def active(self) -> bool:
        return self.training and self.rate > 0

    def forward(self, x: Tensor) -> Tensor:
        if not self.active:
            return x
        mask = self.mask
        if mask is None:
            mask = self.mask_from(torch.rand(x.shape, device=x.device))
        return x * mask.to(x.dtype)

    def mask_from(self, uniform: Tensor) -> Tensor:
        keep = 1 - self.rate
        return (uniform < keep) / keep
