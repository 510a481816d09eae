"""Which commit and which libraries made a result."""

import functools
import json
import platform
import subprocess
from importlib import metadata
from pathlib import Path

LIBRARIES = ("withheld", "torch", "lightning", "torchmetrics", "hydra-core", "numpy")


@functools.cache
def commit() -> str:
    """The checkout's commit (`-dirty` if edited), that of an install from git, or `unknown`."""
    checkout = Path(__file__).parents[2]
    if (checkout / ".git").exists():
        command = ["git", "-C", str(checkout), "describe", "--always", "--dirty", "--exclude=*"]
        try:
            return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
        except (OSError, subprocess.CalledProcessError):
            return "unknown"
    origin = json.loads(metadata.distribution("withheld").read_text("direct_url.json") or "{}")
    return str(origin.get("vcs_info", {}).get("commit_id", "unknown"))[:12]


@functools.cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {n: metadata.version(n) for n in LIBRARIES}
