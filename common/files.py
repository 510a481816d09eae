"""Atomic file writes, and JSON records that carry a format version and a checksum."""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from common.errors import UsageError, WithheldError

FORMAT = 2
PARTIAL = ".partial"


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_bytes(path: Path, content: bytes, mode: int = 0o666) -> str:
    """Write a file atomically, and return its SHA-256."""
    with _atomic_write(path, mode) as partial:
        partial.write_bytes(content)
    return content_hash(content)


def write_with(path: Path, write: Callable[[Path], object], mode: int = 0o666) -> str:
    """Like `write_bytes`, but `write` fills the file, so that it need not be held in memory."""
    with _atomic_write(path, mode) as partial:
        write(partial)
    return file_hash(path)


@contextmanager
def _atomic_write(path: Path, mode: int) -> Iterator[Path]:
    """Yield a temporary file beside `path`, then sync it and rename it to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        partial.touch()
        allowed = partial.stat().st_mode  # by the user's umask
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.chmod(mode & allowed)
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.parents) if path.exists())


def check_writable(root: Path) -> None:
    folder = nearest_existing(root)
    if not os.access(folder, os.W_OK):
        raise UsageError(
            f"{folder} is read-only, and this command writes to the store there. Give `root=` a "
            "folder that you can write to, such as a copy of that store."
        )


def read_checked(path: Path, expected: str, remedy: str) -> bytes:
    """Read a file, and raise an error that ends in `remedy` unless it has the expected hash."""
    content = path.read_bytes() if path.exists() else None
    _check_hash(path, None if content is None else content_hash(content), expected, remedy)
    return content or b""


def check_file(path: Path, expected: str, remedy: str) -> None:
    _check_hash(path, file_hash(path) if path.exists() else None, expected, remedy)


def _check_hash(path: Path, actual: str | None, expected: str, remedy: str) -> None:
    if actual is None:
        raise WithheldError(f"{path} is missing. {remedy}")
    if actual != expected:
        raise WithheldError(f"{path} is corrupt: it does not match its recorded hash. {remedy}")


def digest(value: Any) -> str:
    """Return the SHA-256 of a JSON value, whatever the order of its keys."""
    return content_hash(json.dumps(value, sort_keys=True).encode())


def write_record(path: Path, record: dict[str, Any]) -> None:
    write_bytes(path, record_bytes(record))


def record_bytes(record: dict[str, Any]) -> bytes:
    body = json.loads(json.dumps({"format": FORMAT, **record}, allow_nan=False))
    return json.dumps({**body, "checksum": digest(body)}, indent=1).encode()


def read_record(path: Path, remedy: str = "Delete it and run again.") -> dict[str, Any]:
    try:
        return parse_record(path.read_bytes(), path, remedy)
    except FileNotFoundError:
        raise WithheldError(f"{path} is missing. {remedy}") from None


def parse_record(content: bytes, path: Path, remedy: str) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(content)
        newer, checksum = record["format"] > FORMAT, record.pop("checksum")
    except ValueError, KeyError, TypeError:
        raise WithheldError(f"{path} is corrupt: it is not a whole record. {remedy}") from None
    if newer:
        raise WithheldError(f"{path} has format {record['format']}. Upgrade withheld to read it.")
    if checksum != digest(record):
        raise WithheldError(f"{path} is corrupt: it does not match its checksum. {remedy}")
    return record


def read_note(path: Path) -> dict[str, Any]:
    """Read a record that no result depends on, such as progress. An unreadable one is empty."""
    try:
        return read_record(path)
    except WithheldError:
        return {}
