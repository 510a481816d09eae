"""Finding this machine's devices, and leasing their slots."""

import os
import shutil
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from filelock import BaseFileLock, FileLock, Timeout

from common.errors import UsageError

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

    def lease(self, root: Path) -> BaseFileLock | None:
        """Lock the slot, or return None if another launcher on this `root` and machine holds it."""
        kind, _, index = self.device.partition(":")
        if kind == "cuda" and (visible := os.environ.get("CUDA_VISIBLE_DEVICES")):
            index = visible.split(",")[int(index)].strip().replace("/", "-")
        lock = FileLock(root / "slots" / f"{socket.gethostname()}-{kind}{index}-{self.number}.lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            return None
        return lock


def visible_gpus() -> int:
    if shutil.which("nvidia-smi") is None:  # spares a laptop the import
        return 0
    import torch

    return torch.cuda.device_count()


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
    return Capacity(slots[0].device.startswith("cuda"), len(slots))
