"""Keeping earlier confirmatory reports and exports: a new one moves the last one aside."""

import json
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from common.files import digest, file_hash

EARLIER, SWEEPS = "earlier", "sweeps"  # folders beside a report
_FILES = ("tables", "figures", "numbers.tex", "report.html", "report.json")  # the summary last


def result_of(summary: Mapping[str, Any]) -> str:
    """Return a hash that is equal for reports of the same runs with the same findings."""
    origin = [summary["provenance"].get(key) for key in ("Plan", "Code", "Data")]
    return digest([origin, summary["metrics"], summary["verdicts"]])[:12]


def kept_reports(folder: Path) -> list[dict[str, Any]]:
    """Read the summaries of the reports that were moved aside, then that of the current one."""
    paths = [*sorted(folder.glob(f"{EARLIER}/*/report.json")), folder / "report.json"]
    return [summary for path in paths if (summary := _read_summary(path))]


def _read_summary(path: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        summary: dict[str, Any] = json.loads(path.read_bytes())
        result_of(summary)
        return summary
    return None


def keep_other_report(folder: Path, summary: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
    """Move the folder's report aside, unless the new one has the same results and tables.

    A report of format 1 is always moved aside. Call this while holding the folder's lock.
    """
    last = _read_summary(folder / "report.json")
    tables = {f"tables/{path.name}": path.read_bytes() for path in folder.glob("tables/*.csv")}
    same = last and last["format"] > 1 and result_of(last) == result_of(summary)
    if last is None or (same and tables.items() <= files.items()):
        return
    content = digest(
        [file_hash(folder / "report.json"), (folder / "report.json").stat().st_mtime_ns]
    )
    destination = folder / EARLIER / f"{last['provenance']['Plan']}-{content[:8]}"
    destination.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        if (folder / name).exists() and not (destination / name).exists():
            (folder / name).rename(destination / name)


def keep_other_export(path: Path, result: str) -> None:
    """Move the export at `path` aside, unless it has the same `result`."""
    if not path.exists():
        return
    with suppress(zipfile.BadZipFile, KeyError, ValueError), zipfile.ZipFile(path) as archive:
        if json.loads(archive.read("archive.json"))["result"] == result:
            return
    (path.parent / EARLIER).mkdir(exist_ok=True)
    path.rename(path.parent / EARLIER / f"{path.stem}-{file_hash(path)[:12]}.zip")
