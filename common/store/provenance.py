"""Which commit, libraries and processor made a result."""

import functools
import json
import platform
import re
import subprocess
from collections.abc import Collection
from importlib import metadata
from pathlib import Path

LIBRARIES = ("withheld", "torch", "lightning", "torchmetrics", "hydra-core", "numpy")
UNKNOWN = "unknown"
_OUR_HOME = Path(__file__).resolve().parents[2]


def _git(folder: Path, *arguments: str | Path) -> str | None:
    try:
        command = ["git", "-C", folder, *arguments]
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    except OSError, subprocess.CalledProcessError:
        return None


@functools.cache
def commit(home: Path) -> str:
    """Return the commit of the code in `home`, with `-dirty` if it was edited, or `unknown`."""
    if home == _OUR_HOME and not (home / ".git").exists():  # installed, perhaps from git
        origin = json.loads(metadata.distribution("withheld").read_text("direct_url.json") or "{}")
        return str(origin.get("vcs_info", {}).get("commit_id", UNKNOWN))[:12]
    if not _git(home, "ls-files", "--", "*.py"):  # as in an ignored folder of some repository
        return UNKNOWN
    return _git(home, "describe", "--always", "--dirty", "--exclude=*") or UNKNOWN


def withheld_commit() -> str:
    """Return the commit of withheld itself."""
    return commit(_OUR_HOME)


def is_installed(path: Path) -> bool:
    """Whether `path` is among the configs or results that came with an installed withheld."""
    shipped = any(path.is_relative_to(_OUR_HOME / name) for name in ("conf", "results"))
    return shipped and not (_OUR_HOME / ".git").exists()


def is_committed(files: Collection[Path]) -> bool:
    """Whether git holds each file as it is now. Our installed configs count as committed."""
    folders: dict[Path, list[Path]] = {}
    for file in map(Path.resolve, files):
        if not is_installed(file):
            folders.setdefault(file.parent, []).append(file)
    status = ("status", "--porcelain", "--ignored", "--")
    return all(_git(folder, *status, *paths) == "" for folder, paths in folders.items())


@functools.cache
def processor() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return names[0] if names else platform.machine()


@functools.cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {n: metadata.version(n) for n in LIBRARIES}
