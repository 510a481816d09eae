"""Dropout whose masks are a function of a member's seed and the step, drawn outside `vmap`."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from common.seeds import stream_seed


class Dropout(nn.Module):
    """Use it in place of `nn.Dropout`, and call each instance once in a forward pass."""

    mask: Tensor | None

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.shape: torch.Size | None = None
        self.register_buffer("mask", None, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return x
        if self.mask is not None:
            return x * self.mask.to(x.dtype)
        self.shape = x.shape  # outside a pack; a pack reads this after one trial step
        return nn.functional.dropout(x, self.rate)


class Masks:
    """The masks of a pack, for the dropout sites that `model` has been seen to use."""

    def __init__(self, model: nn.Module, seeds: Sequence[int], device: torch.device) -> None:
        self._sites = {
            f"{name}.mask": (site.shape, 1 - site.rate)
            for name, site in model.named_modules()
            if isinstance(site, Dropout) and site.shape is not None
        }
        self._seeds = seeds
        self._generator = torch.Generator(device)

    def __call__(self, step: int) -> dict[str, Tensor]:
        """Each mask is [member, ...], already scaled."""
        if not self._sites:
            return {}
        sizes = [shape.numel() for shape, _ in self._sites.values()]
        noise = torch.empty(len(self._seeds), sum(sizes), device=self._generator.device)
        for row, seed in zip(noise, self._seeds, strict=True):
            row.uniform_(generator=self._generator.manual_seed(stream_seed(seed, "dropout", step)))
        parts = noise.split(sizes, dim=1)
        return {
            name: ((part < keep) / keep).unflatten(1, shape)
            for (name, (shape, keep)), part in zip(self._sites.items(), parts, strict=True)
        }
