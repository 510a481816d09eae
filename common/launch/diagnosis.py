"""The checks that come before work, run by themselves and all to the end, for `withheld doctor`."""

import json
import os
import platform
import resource
import socket
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, TypedDict

from common.errors import WithheldError, describe
from common.files import check_writable, nearest_existing
from common.launch.devices import DRIVER_SECONDS, visible_gpus, why_no_gpus
from common.launch.machine import allow_open_files, check_locks, files_for_pack

MOUNTS = Path("/proc/mounts")
# With these options of Lustre and NFS, a lock succeeds but other machines do not see it.
LOCAL_LOCKS = {"localflock", "nolock", "local_lock=all", "local_lock=flock"}
CARD_SECONDS = 2 * DRIVER_SECONDS  # it includes torch's import from a slow file system

Status = Literal["ok", "warning", "failed"]
Finding = tuple[Status, str]


class Check(TypedDict):
    name: str
    status: Status
    detail: str


class Diagnosis(TypedDict):
    host: str
    ok: bool
    checks: list[Check]


def diagnose(root: Path, pack_size: int, logger: str, needs_gpu: bool = False) -> Diagnosis:
    """Check this machine for packs of up to `pack_size` cells in the store at `root`."""
    checks = [
        _check("store", lambda: _store(root)),
        _check("locks", lambda: _locks(root)),
        _check("open files", lambda: _open_files(pack_size, logger)),
        _check("cpu", _processor),
        *_cards(needs_gpu),
    ]
    ok = all(check["status"] != "failed" for check in checks)
    return Diagnosis(host=socket.gethostname(), ok=ok, checks=checks)


def _check(name: str, examine: Callable[[], Finding]) -> Check:
    try:
        status, detail = examine()
    except (WithheldError, OSError) as error:
        status, detail = "failed", describe(error)
    return Check(name=name, status=status, detail=detail)


def _store(root: Path) -> Finding:
    check_writable(root)
    return "ok", f"{root} can be written to"


def _locks(root: Path) -> Finding:
    check_locks(root)
    if local := LOCAL_LOCKS & _mount_options(nearest_existing(root).resolve()):
        return "warning", (
            f"The store is mounted with {min(local)}, so other machines do not see this one's "
            "locks, and could train the same cell. Use it from one machine only, or remount it."
        )
    return "ok", "flock works"


def _mount_options(folder: Path) -> set[str]:
    mounts = map(str.split, MOUNTS.read_text().splitlines()) if MOUNTS.exists() else ()
    above = {point: options for _, point, _, options, *_ in mounts if folder.is_relative_to(point)}
    return set(above[max(above, key=len)].split(",")) if above else set()


def _open_files(pack_size: int, logger: str) -> Finding:
    allow_open_files(needed := files_for_pack(pack_size, logger))
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return "ok", f"a pack of {pack_size} needs about {needed:,}, and may have {limit:,}"


def _processor() -> Finding:
    import torch
    from joblib import cpu_count

    from common.training.bf16 import has_native_bf16

    return "ok", (
        f"{cpu_count()} cores, {'with' if has_native_bf16('cpu') else 'without'} bf16; "
        f"Python {platform.python_version()}, torch {torch.__version__}"
    )


def _cards(needs_gpu: bool) -> list[Check]:
    if gpus := visible_gpus():
        with ThreadPoolExecutor(gpus) as pool:
            names = [f"cuda:{index}" for index in range(gpus)]
            return [*pool.map(lambda name: _check(name, lambda: _card(name)), names)]
    reason = why_no_gpus()
    if needs_gpu and not reason:
        reason = "The task was given no GPU. For a CPU partition: hydra.launcher.gpus_per_node=0"
    detail = reason or "none is visible, so cells train on the CPU"
    return [Check(name="gpu", status="failed" if reason else "ok", detail=detail)]


def _card(name: str) -> Finding:
    """Try the card in a process of its own, since a faulty one can hang or spoil its process."""
    try:
        trial = subprocess.run(
            [sys.executable, "-P", "-m", "common.launch.cards", name],
            capture_output=True,
            text=True,
            timeout=CARD_SECONDS,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
    except subprocess.TimeoutExpired:
        return "failed", f"It gave no answer in {CARD_SECONDS} s. The card may need a reset."
    if trial.returncode:
        last = trial.stderr.strip().rpartition("\n")[2]
        return "failed", f"The process that tried it ended with status {trial.returncode}. {last}"
    answer = json.loads(trial.stdout.splitlines()[-1])
    return "ok" if answer["works"] else "failed", answer["detail"]
