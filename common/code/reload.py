"""Following edits to a study's code in a process that outlives them, such as a notebook's kernel.

Imported modules and code hashes are both cached. After an edit, the old hashes would show stale
runs as done, and an old class would be given the weights of a new one.
"""

import importlib
import itertools
import os
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from common import IMPORTED_AT
from common.code import loaded, reach, sources
from common.errors import WithheldError


def _process_start() -> float:
    ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return time.time() - max(age, 0)


_HOME = Path(__file__).resolve().parents[2]
_STARTED = _process_start()  # a study may have been imported at any time since then
_stamps: dict[str, int | None] = {}  # of the files that have been looked at


def _study_files() -> tuple[dict[str, str], dict[str, str]]:
    """Return the path of each imported study module, and the module of each file that was read."""
    packages = {name.partition(".")[0] for name in (*sources.parsed.values(), *loaded.targets)}
    modules = {
        name: path
        for name, module in [*sys.modules.items()]
        if name.partition(".")[0] in packages - {"common"}
        and (path := getattr(module, "__file__", None))
        and not sources.is_library(path)
    }
    files = {str(path): name for path, name in sources.parsed.items()}
    return modules, files | {path: name for name, path in modules.items()}


@contextmanager
def noting_fresh_code() -> Iterator[None]:
    """Note the files first read meanwhile, so that a later check takes them for unedited."""
    imported, start = {*sys.modules}, time.time_ns()
    try:
        yield
    finally:
        for path, name in _study_files()[1].items():
            with suppress(OSError):
                if name not in imported and (stamp := os.stat(path).st_ctime_ns) < start:
                    _stamps.setdefault(path, stamp)


def forget_edited_code() -> bool:
    """If a study's source has changed, the next use imports and hashes it anew. Says whether."""
    modules, files = _study_files()
    stamps = {path: os.stat(path).st_ctime_ns if os.path.exists(path) else None for path in files}
    edited = {path for path, stamp in stamps.items() if _has_changed(path, files[path], stamp)}
    if any(files[path].partition(".")[0] == "common" for path in edited):
        raise WithheldError("withheld itself has changed since it was imported. Restart Python.")
    _stamps.update(stamps)
    if edited:
        kept = _unaffected_studies(files, edited)
        for name in modules:
            if name.partition(".")[0] not in kept:
                del sys.modules[name]
        forget_code(kept)
    return bool(edited)


def _unaffected_studies(files: Mapping[str, str], edited: Collection[str]) -> set[str]:
    """Return the packages beside `common` that have no edit, and import no other study's code.

    They stay imported, since the caller may hold their classes.
    """
    package_of = {path: name.partition(".")[0] for path, name in files.items()}
    kept = {package_of[path] for path, name in files.items() if _is_beside_common(path, name)}
    kept -= {"common", *(package_of[path] for path in edited)}
    for path, package in package_of.items():
        if package in kept:
            imports = sources.source_at(Path(path), files[path]).imports.values()
            used = {each.module.partition(".")[0] for each in itertools.chain(*imports)}
            if used & {*package_of.values()} - {package, "common"}:
                kept.remove(package)
    return kept


def _is_beside_common(path: str, module: str) -> bool:
    return Path(path).is_relative_to(_HOME / module.partition(".")[0])


def _has_changed(path: str, module: str, stamp: int | None) -> bool:
    if path in _stamps:
        return stamp != _stamps[path]
    # withheld may have been installed after this process started, as from a notebook.
    since = IMPORTED_AT if _is_beside_common(path, module) else _STARTED
    return stamp is None or stamp / 1e9 > since


def forget_code(kept: Collection[str] = ()) -> None:
    """Drop all that was read of source files. The packages `kept` will not be imported anew."""
    for cached in (sources.path_of, sources.source_of, sources.source_at):
        cached.cache_clear()
    reach.code_of.cache_clear()
    reach.code_at.cache_clear()
    sources.parsed.clear()
    loaded.forget_stages(kept)
    importlib.invalidate_caches()
