"""`nn.TransformerEncoder` at our sizes, and our parameters under the names that it gives them."""

import re
from collections.abc import Mapping

from torch import Tensor, nn

from common.models.decoder import DecoderSize
from common.models.primitive import Architecture

_BLOCK_NAMES = {
    "attention_norm.": "norm1.",
    "qkv.": "self_attn.in_proj_",
    "out.": "self_attn.out_proj.",
    "mlp_norm.": "norm2.",
    "up.": "linear1.",
    "down.": "linear2.",
}


def plain_layers(size: Architecture | DecoderSize) -> nn.TransformerEncoder:
    layer = nn.TransformerEncoderLayer(
        size.width, size.heads, size.feed_forward, 0.0, "gelu", batch_first=True, norm_first=True
    )
    return nn.TransformerEncoder(layer, size.layers, enable_nested_tensor=False)


def plain_names(ours: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Rename the keys of our state dict to those that `nn.TransformerEncoder` uses."""
    return {
        re.sub(
            r"blocks\.(\d+)\.(\w+\.)", lambda m: f"encoder.layers.{m[1]}.{_BLOCK_NAMES[m[2]]}", k
        ): v
        for k, v in ours.items()
    }
