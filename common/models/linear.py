"""A linear layer that uses oneDNN for large fp32 products on CPU.

PyTorch sends those to MKL, which reaches half of oneDNN's rate on AMD processors with AVX-512.
"""

from typing import Any

import torch
from torch import Tensor, nn

MIN_MULTIPLY_ADDS = 2_000_000  # below this, oneDNN's set-up costs more than it saves
_AVAILABLE = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
# For torch's FLOP counter, which gives a formula the shapes of the operands.
FLOP_FORMULAS = {torch.ops.mkldnn._linear_pointwise: lambda x, w, *_, **__: 2 * x[0] * x[1] * w[0]}


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias"""
    result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return result


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), dy = ctx.saved_tensors, gradients[0].contiguous()
        for_x, for_weight, for_bias = ctx.needs_input_grad
        d_weight = None
        if for_weight:  # the first operand is copied, so put the narrower one there
            d_weight = _product(dy.T, x.T) if dy.shape[1] <= x.shape[1] else _product(x.T, dy.T).T
        return _product(dy, weight.T) if for_x else None, d_weight, dy.sum(0) if for_bias else None


def is_eager_on_cpu(x: Tensor) -> bool:
    """Whether `x` is on CPU, outside `compile` and `vmap`, where any kernel and shape work."""
    if torch.compiler.is_compiling():
        return False
    return x.is_cpu and not torch._C._are_functorch_transforms_active()


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    # Always a plain matrix: in a pack, anything else can make a copy of the weights for each row.
    rows = x.reshape(-1, x.shape[-1])
    if (
        is_eager_on_cpu(x)
        and _AVAILABLE
        and x.dtype == torch.float32
        and x.numel() * len(weight) >= MIN_MULTIPLY_ADDS
        and not torch.is_autocast_enabled("cpu")
    ):
        y: Tensor = _OneDnnLinear.apply(rows.contiguous(), weight, bias)
    else:
        y = nn.functional.linear(rows, weight, bias)
    return y.view(*x.shape[:-1], len(weight))


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)

    def reset_parameters(self) -> None:
        """Do nothing: `initialise` draws the weights from the run's own random streams."""
