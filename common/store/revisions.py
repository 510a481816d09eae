"""Telling apart results that have the same code hash but loaded different files or parents.

What a stage loads is known only once it has run, and so cannot be in the hash that names its
folder. Instead each hash has revisions, `<hash>`, `<hash>.1`, `<hash>.2` and so on, and each
revision has one record of all that its stages have loaded. The current revision is the first whose
record still matches the files. So `status` reads one record for a whole grid, and no run's
manifest.
"""

import itertools
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from common.code.contents import stamp_of
from common.code.loaded import Load, Seen
from common.errors import WithheldError
from common.files import read_record, write_record
from common.locks import file_lock

REMEDY = "Restore it from a backup, or delete it together with the runs of that code."


class Revisions:
    """One study's records. Paths under `home` are stored relative, so the study can be moved."""

    def __init__(self, root: Path, study: str, home: Path) -> None:
        self.folder, self.home = root / "code" / study, home
        self._records: dict[str, dict[str, Any]] = {}
        self._noted: dict[str, Mapping[Load, Seen]] = {}

    def record(self, revision: str) -> dict[str, Any]:
        """Read a revision's record, which is empty for an unused revision and for format 1."""
        if revision not in self._records:
            path = self.folder / f"{revision}.json"
            self._records[revision] = read_record(path, REMEDY) if path.exists() else {}
        return self._records[revision]

    def current(self, code: str, defaults: Mapping[str, Any], parent: str | None = None) -> str:
        """Return the current revision of the hash `code`.

        `parent` is the token of the finished run that this one starts from.
        """
        for number in itertools.count():
            revision = f"{code}.{number}" if number else code
            record = self.record(revision)
            same = record.get("parent", parent) == parent and self.has_defaults(revision, defaults)
            if same and not self.changed_loads(revision):
                break
        return revision

    def has_defaults(self, revision: str, defaults: Mapping[str, Any]) -> bool:
        """Whether the recipe's defaults are unchanged. A run's name does not cover them."""
        recorded = self.record(revision).get("defaults", {})
        return all(defaults.get(field, value) == value for field, value in recorded.items())

    def changed_loads(self, revision: str) -> list[str]:
        """List the paths that the revision loaded and that have changed since."""
        loads = self.record(revision).get("loaded", ())
        return [entry["path"] for entry in loads if not self._is_unchanged(entry)]

    def _is_unchanged(self, entry: Mapping[str, Any]) -> bool:
        path = Path(entry["path"]) if entry["kind"] == "name" else self.home / entry["path"]
        with suppress(OSError):
            if entry["stamp"] and entry["stamp"] == stamp_of(path):
                return True
        return Load(entry["kind"], str(path)).hash() == entry["hash"]

    def note(
        self,
        revision: str,
        sources: Mapping[str, str],
        defaults: Mapping[str, Any],
        loads: Mapping[Load, Seen],
        parent: str | None = None,
    ) -> None:
        """Add to a revision's record, before any result is stored under it."""
        if self._noted.get(revision) == loads:
            return
        entries = {
            (load.kind, self._relative(load.path)): seen for load, seen in sorted(loads.items())
        }
        with file_lock(self.folder / ".lock"):
            self._records.pop(revision, None)
            record = self.record(revision)
            known = {(entry["kind"], entry["path"]): entry for entry in record.get("loaded", ())}
            clashes = [k[1] for k in known.keys() & entries if known[k]["hash"] != entries[k].hash]
            if clashes or record.get("parent", parent) != parent:
                raise WithheldError(
                    f"{min(clashes, default='Its parent')} changed after this command started, so "
                    "nothing was stored. Run the command again."
                )
            if not record or entries.keys() - known.keys():
                for (kind, path), seen in entries.items():
                    entry = {"kind": kind, "path": path, "hash": seen.hash, "stamp": seen.stamp}
                    known.setdefault((kind, path), entry)
                record = {"sources": sources, "defaults": defaults, "parent": parent}
                record["loaded"] = [*known.values()]
                write_record(self.folder / f"{revision}.json", record)
                self._records[revision] = record
        self._noted[revision] = loads

    def _relative(self, path: str) -> str:
        return os.path.relpath(path, self.home) if Path(path).is_relative_to(self.home) else path
