"""Telling hardware that computes in bf16 from hardware on which torch only emulates it."""

import platform

import torch


def has_native_bf16(device: torch.device | str) -> bool:
    device = torch.device(device)
    if device.type == "cuda":
        # Not `is_bf16_supported`, which asks about the current card only.
        return bool(torch.version.hip) or torch.cuda.get_device_properties(device).major >= 8
    if not (torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        return False
    # On x86, oneDNN also says yes for AVX-512 without the bf16 instructions, and then emulates.
    return platform.machine() != "x86_64" or torch.cpu._is_avx512_bf16_supported()
