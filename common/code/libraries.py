"""Telling an installed library from a user's code, by where its files lie."""

import csv
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

# A cluster's `module load` adds such folders of other environments, through `PYTHONPATH`.
_PACKAGE_FOLDERS = ("/site-packages/", "/dist-packages/")


def _installed_paths() -> Iterator[str]:
    folders = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    for folder in (*folders, *site.getsitepackages(), site.getusersitepackages()):
        yield os.path.join(os.path.realpath(folder), "")
    # `pip install --target` fills any folder, which may hold the user's code too.
    for folder in map(os.path.realpath, sys.path):
        if not f"{folder}/".endswith(_PACKAGE_FOLDERS):
            for record in Path(folder).glob("*.dist-info/RECORD"):
                for row in csv.reader(record.read_text(encoding="utf-8").splitlines()):
                    top, slash, _ = "".join(row[:1]).partition("/")
                    if top:
                        yield os.path.join(folder, top + slash)


_INSTALLED = tuple({*_installed_paths()})


def is_installed(path: str) -> bool:
    """Whether an installer put the file at `path`, which must have its links resolved."""
    return path.startswith(_INSTALLED) or any(folder in path for folder in _PACKAGE_FOLDERS)
