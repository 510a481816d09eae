"""Hashing the content of files and folders. An unchanged file is read only once."""

import os
import time
from pathlib import Path

from common.files import digest, file_hash

Stamp = list[int]
SETTLED_NANOSECONDS = 2_000_000_000  # a newer file may change again within one tick of its clock

_hashes: dict[str, tuple[Stamp, str]] = {}


def stamp_of(path: Path) -> Stamp | None:
    """Return a stamp that changes on any write, or None if the file is too new to be sure."""
    status = path.stat()
    if time.time_ns() - status.st_ctime_ns < SETTLED_NANOSECONDS:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


def content_of(path: Path) -> str:
    """Hash a file's content, or the names and content of all that a folder holds unhidden."""
    if path.is_dir():
        return digest({name: content_of(path / name) for name in names_in(path)})
    stamp, key = stamp_of(path), os.path.abspath(path)
    if stamp is None or _hashes.get(key, ([], ""))[0] != stamp:
        _hashes[key] = stamp or [], file_hash(path)
    return _hashes[key][1]


def names_in(folder: Path) -> list[str]:
    """List a folder in order, without hidden files and `__pycache__`."""
    return sorted(name for name in os.listdir(folder) if not name.startswith((".", "__pycache__")))
