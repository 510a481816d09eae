"""An experiment's results as one zip file of JSON and Parquet, with its rendered report."""

import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from common.errors import UsageError, WithheldError, describe
from common.files import (
    content_hash,
    file_hash,
    parse_record,
    record_bytes,
    write_bytes,
    write_with,
)

RECORD, REPORT = "archive.json", "report"
MAX_BYTES = 8 << 30  # unpacked
_RELATIVE = r"\w[\w.-]*(/\w[\w.-]*)*"
_MEMBER = re.compile(rf"(runs|data|ledger|code)/{_RELATIVE}\.(json|parquet)")
_RENDERED = re.compile(rf"{REPORT}/.+\.(html|json|tex|md|csv|png|pdf)")


def pack(
    path: Path,
    root: Path,
    files: Iterable[Path],
    report: Mapping[str, bytes],
    record: Mapping[str, Any],
) -> None:
    """`files` lie in the store at `root`. `report` holds the rendered report's files by name."""

    def write(partial: Path) -> None:
        hashes = {}
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
            for file in sorted(set(files)):
                name, content = str(file.relative_to(root)), file.read_bytes()
                hashes[name] = content_hash(content)
                archive.writestr(name, content)
            rendered = {f"{REPORT}/{name}": content for name, content in report.items()}
            for name, content in rendered.items():
                archive.writestr(name, content)
            lists = {"files": hashes, "report": {n: content_hash(c) for n, c in rendered.items()}}
            archive.writestr(RECORD, record_bytes({**record, **lists}))

    write_with(path, write)


def unpack(path: Path, root: Path) -> tuple[Path, dict[str, Any]]:
    """Check and extract an archive into a new store under `root`. Return it and the record."""
    store = root / "imported" / file_hash(path)[:12]
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it holds more than {MAX_BYTES >> 30} GB")
            record = parse_record(archive.read(RECORD), path, "Export it again.")
            if unexpected := [name for name in record["files"] if not _MEMBER.fullmatch(name)]:
                raise ValueError(f"it names the file {unexpected[0]!r}")
            # A table may have any name, so here only a way out of the folder is refused.
            rendered = record.get("report", {})
            if unexpected := [
                n for n in rendered if not _RENDERED.fullmatch(n) or ".." in n.split("/")
            ]:
                raise ValueError(f"it names the file {unexpected[0]!r}")
            for name, expected in (record["files"] | rendered).items():
                if content_hash(content := archive.read(name)) != expected:
                    raise ValueError(f"{name} does not match its recorded hash")
                if name.endswith("/manifest.json"):
                    _check_paths(name, parse_record(content, path / name, "Export it again."))
                if not (store / name).exists():
                    write_bytes(store / name, content)
    except WithheldError, MemoryError:
        raise
    except Exception as error:  # each field of a zip file fails in a way of its own
        if isinstance(error, OSError) and error.filename not in (None, str(path)):
            raise
        raise UsageError(f"{path} is not a whole export ({describe(error)}).") from None
    return store, record


def _check_paths(name: str, manifest: Mapping[str, Any]) -> None:
    """Refuse a manifest with a path that leads out of the store, since its paths are followed."""
    folders = [manifest[key]["folder"] for key in ("data", "parent") if manifest.get(key)]
    for path in (*manifest["files"], *manifest.get("splits", ()), *folders):
        if not re.fullmatch(_RELATIVE, path):
            raise ValueError(f"{name} names the file {path!r}")
