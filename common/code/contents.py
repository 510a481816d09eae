"""Hashes of the content of files and folders. A file that has not been touched is read once."""

import os
import time
from pathlib import Path

from common.files import digest, file_hash

Stamp = list[int]
SETTLED_NANOSECONDS = 2_000_000_000  # a newer file may change again within one tick of its clock

_hashes: dict[str, tuple[Stamp, str]] = {}


def stamp_of(path: Path) -> Stamp | None:
    """Equal only for a file that has not been written to since."""
    status = path.stat()
    if time.time_ns() - status.st_ctime_ns < SETTLED_NANOSECONDS:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def content_of(path: Path) -> str:
    """A folder's content is the names and content of its files, but for hidden ones."""
    if path.is_dir():
        return digest({name: content_of(path / name) for name in names_in(path)})
    stamp, key = stamp_of(path), os.path.abspath(path)
    if stamp is None or _hashes.get(key, ([], ""))[0] != stamp:
        _hashes[key] = stamp or [], file_hash(path)
    return _hashes[key][1]


def names_in(folder: Path) -> list[str]:
    return sorted(name for name in os.listdir(folder) if not name.startswith((".", "__pycache__")))
