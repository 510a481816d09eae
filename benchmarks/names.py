"""Our parameters under the names that `nn.TransformerEncoder` gives them."""

import re
from collections.abc import Mapping

from torch import Tensor

_BLOCK_NAMES = {
    "attention_norm.": "norm1.",
    "qkv.": "self_attn.in_proj_",
    "out.": "self_attn.out_proj.",
    "mlp_norm.": "norm2.",
    "up.": "linear1.",
    "down.": "linear2.",
}


def plain_names(ours: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {
        re.sub(
            r"blocks\.(\d+)\.(\w+\.)", lambda m: f"encoder.layers.{m[1]}.{_BLOCK_NAMES[m[2]]}", k
        ): v
        for k, v in ours.items()
    }
