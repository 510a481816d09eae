"""Files that are either whole or absent, and records that carry a format version."""

import hashlib
import json
import os
import uuid
from pathlib import Path
from typing import Any

from common.errors import WithheldError

FORMAT = 1
PARTIAL = ".partial"


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_bytes(path: Path, content: bytes, mode: int = 0o666) -> str:
    """Write beside the target, sync and rename. Returns the content's SHA-256."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
    return content_hash(content)


def read_checked(path: Path, expected: str, remedy: str) -> bytes:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        raise WithheldError(f"{path} is missing. {remedy}") from None
    if content_hash(content) != expected:
        raise WithheldError(f"{path} is corrupt: it does not match its recorded hash. {remedy}")
    return content


def digest(value: Any) -> str:
    return content_hash(json.dumps(value, sort_keys=True).encode())


def write_record(path: Path, record: dict[str, Any]) -> None:
    body = json.loads(json.dumps({"format": FORMAT, **record}, allow_nan=False))
    write_bytes(path, json.dumps({**body, "checksum": digest(body)}, indent=1).encode())


def read_record(path: Path, remedy: str = "Delete it and run again.") -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        newer, checksum = record["format"] > FORMAT, record.pop("checksum")
    except FileNotFoundError:
        raise WithheldError(f"{path} is missing. {remedy}") from None
    except (ValueError, KeyError, TypeError):
        raise WithheldError(f"{path} is corrupt: it is not a whole record. {remedy}") from None
    if newer:
        raise WithheldError(f"{path} has format {record['format']}. Upgrade withheld to read it.")
    if checksum != digest(record):
        raise WithheldError(f"{path} is corrupt: it does not match its checksum. {remedy}")
    return record


def read_note(path: Path) -> dict[str, Any]:
    """A record that no result rests on, such as progress: empty where it cannot be read."""
    try:
        return read_record(path)
    except WithheldError:
        return {}
