"""Stand-in GPUs, which fail in torch's own words and otherwise compute on the CPU.

$STAND_IN_CARDS lists each card's state: `good`, `failing` (it passes its check and then fails every
job), or a key of ERRORS.
"""

import os
from pathlib import Path
from types import SimpleNamespace

import torch

from common.launch import cards

FOLDER = Path(__file__).parent
ERRORS = {
    "old-driver": "The NVIDIA driver on your system is too old (found version 12040).",
    "old-card": "CUDA error: no kernel image is available for execution on the device",
    "broken": "CUDA error: uncorrectable ECC error encountered",
}


def use(monkeypatch, *states):
    """Give this process, and all that it starts, cards in these states."""
    monkeypatch.setenv("STAND_IN_CARDS", ",".join(states))
    monkeypatch.setenv("PATH", str(FOLDER), prepend=os.pathsep)
    for folder in (FOLDER.parents[1], FOLDER):
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        monkeypatch.syspath_prepend(folder)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    install(monkeypatch.setattr)


def install(replace):
    current, linear, ones = SimpleNamespace(state=None), torch.nn.Linear.forward, torch.ones

    def states():
        return [*filter(None, os.environ["STAND_IN_CARDS"].split(","))]

    def properties(device):
        index = torch.device(device).index
        if states()[index] == "old-driver":
            raise RuntimeError(ERRORS["old-driver"])
        name, major = ("Tesla V100", 7) if states()[index] == "old-card" else ("Stand-in", 9)
        uuid = os.environ.get("STAND_IN_UUIDS", "abcdefgh")[index]
        return SimpleNamespace(name=name, major=major, minor=0, total_memory=2**34, uuid=uuid)

    def set_device(device):
        current.state = states()[device.index]

    def ones_on_card(*size, device=None, **options):
        if str(device).startswith("cuda"):
            if current.state in ERRORS:
                raise RuntimeError(ERRORS[current.state])
            device = None
        return ones(*size, device=device, **options)

    def forward(self, inputs):
        if current.state == "failing":
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB")
        return linear(self, inputs)

    def compute_on(device, real=cards._compute_on):
        real(device)
        return torch.device("cpu")

    replace(torch.cuda, "device_count", lambda: len(states()))
    replace(torch.cuda, "get_device_properties", properties)
    replace(torch.cuda, "set_device", set_device)
    replace(torch.accelerator, "current_accelerator", lambda **_: None)  # optimisers ask for it
    replace(torch, "ones", ones_on_card)
    replace(torch.nn.Linear, "forward", forward)
    replace(cards, "_compute_on", compute_on)
