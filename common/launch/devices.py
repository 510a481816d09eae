"""Finding this machine's devices, and leasing their slots."""

import os
import shutil
import socket
import subprocess
import sys
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import BaseFileLock, Timeout

from common.errors import UsageError
from common.locks import file_lock

DRIVER_SECONDS = 60  # for which a driver is given to answer
Devices = Literal["auto", "cpu"] | tuple[int | str, ...]


@dataclass(frozen=True)
class Capacity:
    cuda: bool
    slots: int


@dataclass(frozen=True)
class Slot:
    """A place for one worker on a device."""

    device: str  # as torch names it; `cpu:3` is a stand-in for one core
    number: int = 0

    @property
    def on_gpu(self) -> bool:
        return self.device.startswith("cuda")

    def identity(self) -> str:
        """Name the device as every process on this machine does. A GPU may raise `DeviceFault`."""
        if not self.on_gpu:
            return self.device.replace(":", "")
        from common.launch.cards import card_id  # spares a run on the CPU torch's import

        return card_id(self.device)

    def lease(self, root: Path) -> BaseFileLock | None:
        """Lock the slot, or return None if another launcher on this `root` and machine holds it."""
        name = f"{socket.gethostname()}-{self.identity()}-{self.number}.lock"
        lock = file_lock(root / "slots" / name)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            return None
        return lock


def visible_gpus() -> int:
    if shutil.which("nvidia-smi") is None:  # spares a laptop the import
        return 0
    import torch

    with warnings.catch_warnings(action="ignore"):  # `why_no_gpus` gives the cause
        return torch.cuda.device_count()


def why_no_gpus() -> str | None:
    """Where torch sees no GPU, say why, unless the machine has none or they are hidden."""
    if shutil.which("nvidia-smi") is None or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    import torch

    try:
        listing = subprocess.run(
            ["nvidia-smi", "-L"], capture_output=True, text=True, timeout=DRIVER_SECONDS
        ).stdout
    except subprocess.TimeoutExpired:
        return "The NVIDIA driver does not answer `nvidia-smi`. The machine may need a reboot."
    if "version mismatch" in listing:
        return "The NVIDIA driver was updated while it was loaded. The machine needs a reboot."
    if not listing.startswith("GPU "):
        return None  # a login node, say, with the tools but no card
    if torch.version.cuda is None:
        return (
            f"torch {torch.__version__} is built without CUDA, so it cannot use this machine's "
            "GPUs. Install a CUDA build: https://pytorch.org/get-started/locally/"
        )
    return "torch sees none of the GPUs that `nvidia-smi -L` lists. Check CUDA_VISIBLE_DEVICES."


def warn_of_unseen_gpus() -> None:
    if not visible_gpus() and (reason := why_no_gpus()):
        print(f"warning: the CPU is used. {reason}", file=sys.stderr)


def find_slots(devices: Devices, per_device: int = 1, threads: int = 1) -> list[Slot]:
    """List the slots, with each device's first slot before any device's second."""
    gpus = visible_gpus() if devices != "cpu" else 0
    if isinstance(devices, tuple):
        names = [_device_name(device, gpus) for device in dict.fromkeys(devices)]
    elif gpus:
        names = [f"cuda:{index}" for index in range(gpus)]
    else:
        from joblib import cpu_count  # knows affinity masks and container quotas

        names = [f"cpu:{index}" for index in range(max(1, cpu_count() // threads))]
    return [Slot(name, number) for number in range(per_device) for name in names]


def _device_name(device: int | str, gpus: int) -> str:
    kind, _, index = (f"cuda:{device}" if isinstance(device, int) else device).partition(":")
    if not index.isdecimal() or not (kind == "cpu" or (kind == "cuda" and int(index) < gpus)):
        raise UsageError(
            f"Bad value in 'hydra.launcher.devices' ({device!r}): {gpus} GPUs are visible. "
            "Give GPU numbers counted from 0, or cpu, or auto."
        )
    return f"{kind}:{index}"


def capacity_of(slots: Sequence[Slot]) -> Capacity:
    return Capacity(slots[0].on_gpu, len(slots))
