"""Identifying and trying a GPU, and saying what to do about one that does not work.

`python -m common.launch.cards cuda:0` tries one in a process of its own, and prints JSON.
"""

import json
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from common.errors import DeviceFault, describe
from common.store.provenance import processor
from common.training.bf16 import has_native_bf16
from common.training.process import prepare_process

SIDE = 64  # of the matrices that a card multiplies when it is tried
OLDEST_FOR_CUDA_13 = (7, 5)  # a compute capability; a V100 has 7.0


def card_id(name: str) -> str:
    """Return the card's UUID. Its number is no identity: Slurm calls each job's first card 0."""
    with _explained(name):
        uuid = torch.cuda.get_device_properties(name).uuid
    # The slices of a MIG card may all report that card's UUID, but each is selected by its own.
    selected = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    entry = selected[index].strip() if (index := torch.device(name).index) < len(selected) else ""
    return entry.replace("/", "-") if entry.startswith("MIG-") else f"GPU-{uuid}"


def hardware(device: torch.device) -> str:
    """Name the card, or the processor with the instructions that torch uses on it."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{processor()} with {torch.backends.cpu.get_cpu_capability()}"


def tried_device(name: str) -> torch.device:
    """Return the device. A GPU must first compute something, or `DeviceFault` is raised."""
    if not name.startswith("cuda"):
        return torch.device("cpu")
    with _explained(name):
        return _compute_on(torch.device(name))


def _compute_on(device: torch.device) -> torch.device:
    prepare_process(torch.get_num_threads(), device)  # cuBLAS reads its settings only once
    ones = torch.ones(SIDE, SIDE, device=device)
    if (ones @ ones).sum().item() != SIDE**3:
        raise RuntimeError("a product of two matrices came out wrong")
    return device


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Turn any error into a `DeviceFault`, which also stands in for torch's long warnings."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        raise DeviceFault(_cause_and_remedy(name, error)) from None


def _cause_and_remedy(name: str, error: Exception) -> str:
    message, build = str(error).lower(), f"torch {torch.__version__}"
    if "driver" in message and ("too old" in message or "insufficient" in message):
        return (
            f"The NVIDIA driver is too old for {build}, which is built for CUDA "
            f"{torch.version.cuda}. Update the driver (CUDA 13 needs 580 or later), or install a "
            f"build for an older one: {_install_command('cu126')}"
        )
    if "no kernel image" in message or "arch_mismatch" in message:
        card = torch.cuda.get_device_properties(name)
        tag = "cu126" if (card.major, card.minor) < OLDEST_FOR_CUDA_13 else "cu132"
        return (
            f"{build} has no kernels for the {card.name} (compute capability {card.major}."
            f"{card.minor}). Install a build that has: {_install_command(tag)}"
        )
    if any(sign in message for sign in ("out of memory", "alloc_failed", "busy or unavailable")):
        remedy = "Another process holds the card or its memory; `nvidia-smi` shows which."
    else:
        remedy = "See what `nvidia-smi` says; the card may need a reset, or the machine a reboot."
    return f"{describe(error).rstrip('.')}. {remedy}"


def _install_command(tag: str) -> str:
    version = torch.__version__.partition("+")[0]
    return f"pip install torch=={version}+{tag} --index-url https://download.pytorch.org/whl/{tag}"


def _describe_card(name: str) -> str:
    identity, bf16 = card_id(name), has_native_bf16(tried_device(name))
    card = torch.cuda.get_device_properties(name)
    return (
        f"{card.name}, {card.total_memory / 2**30:.0f} GiB, compute capability {card.major}."
        f"{card.minor}, {'with' if bf16 else 'without'} bf16, {identity}"
    )


if __name__ == "__main__":
    try:
        print(json.dumps({"works": True, "detail": _describe_card(sys.argv[1])}))
    except DeviceFault as fault:
        print(json.dumps({"works": False, "detail": str(fault)}))
