"""Checking that this machine can lock the store's files and keep enough of them open."""

import resource
import tempfile
from pathlib import Path

from common.errors import MachineFault
from common.files import nearest_existing, read_record
from common.locks import file_lock

BASE_FILES = 64  # that a process has open whatever its job: libraries, pipes, a GPU's driver
HEADROOM = 4  # the limit is raised to this many times the estimate, where the machine allows it


def check_before_job(path: Path) -> None:
    """Check the machine that has received the job at `path`, which may not be its launcher's."""
    job = read_record(path)
    check_locks(Path(job["options"]["root"]))
    allow_open_files(files_for_pack(len(job["cells"]), job["options"]["logger"]["name"]))


def check_locks(root: Path) -> None:
    with (
        tempfile.NamedTemporaryFile(dir=nearest_existing(root), prefix=".lock-") as file,
        file_lock(Path(file.name)),
    ):
        pass


def files_for_pack(cells: int, logger: str) -> int:
    """Estimate a worker's open files. Each cell has its claim, and a local logger's file."""
    return BASE_FILES + cells * (2 if logger in ("csv", "tensorboard") else 1)


def allow_open_files(needed: int, remedy: str = "Lower launch.pack_size") -> None:
    """Raise this process's limit on open files as far as it needs, which takes no privilege."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = HEADROOM * needed if hard == resource.RLIM_INFINITY else min(HEADROOM * needed, hard)
    if wanted < needed:
        raise MachineFault(
            f"About {needed:,} files must be open at once, and this machine allows {hard:,} "
            f"(`ulimit -Hn`). {remedy}, or have that limit raised."
        )
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
