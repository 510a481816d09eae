"""The ledger: which plan opened which sealed labels, under which analysis, and what it found.

Each opening is a file of its own, since appending is not atomic on every shared file system.
"""

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from common.files import (
    content_hash,
    read_checked,
    read_note,
    read_record,
    write_bytes,
    write_record,
)
from common.locks import file_lock
from common.store.data import Dataset, from_parquet, to_parquet
from common.store.labels import hashed_table
from common.store.runs import now

REMEDY = "Restore it from a backup: without it no report can be called confirmatory."
Opening = dict[str, Any]


@dataclass(frozen=True)
class Ledger:
    folder: Path

    @classmethod
    def of(cls, root: Path, study: str) -> Ledger:
        return cls(root / "ledger" / study)

    def openings(self) -> list[Opening]:
        """Read all openings, oldest first."""
        paths = sorted(self.folder.glob("*.json"))
        return [read_record(path, REMEDY) | {"file": path.name} for path in paths]

    def files(self) -> list[Path]:
        return [*self.folder.glob("*.json"), *self.folder.glob("labels/*.parquet")]

    @contextmanager
    def locked(self) -> Iterator[None]:
        with file_lock(self.folder / ".lock"):
            yield

    def add(self, opening: Opening, tables: Mapping[str, pd.DataFrame]) -> Opening:
        """Record an opening. Call this while holding the lock.

        `tables` holds the hashed labels, by the fingerprint of their split.
        """
        hashes = {}
        for fingerprint, table in tables.items():
            content = to_parquet(table)
            name = f"labels/{fingerprint[:32]}-{content_hash(content)[:8]}.parquet"
            hashes[name] = write_bytes(self.folder / name, content)
        number = len([*self.folder.glob("*.json")])
        name = f"{number:08d}-{opening['plan']}.json"
        opening = {"time": now(), **opening, "tables": hashes, "file": name}
        self.update(opening)
        return opening

    def update(self, opening: Opening) -> None:
        record = {key: value for key, value in opening.items() if key not in ("file", "format")}
        write_record(self.folder / opening["file"], record)

    def seeds(self, opening: Opening) -> set[int]:
        """Return the values of `data.seed` whose labels an opening opened."""
        if "seeds" in opening:
            return set(opening["seeds"])
        return {data.manifest["recipe"].get("seed") for data, _ in self._find_splits(opening)}

    def tables(self, opening: Opening) -> Iterator[pd.DataFrame]:
        """Yield the hashed labels that an opening opened."""
        if "tables" not in opening:
            yield from (hashed_table(data, split) for data, split in self._find_splits(opening))
        for name, expected in opening.get("tables", {}).items():
            yield from_parquet(read_checked(self.folder / name, expected, REMEDY))

    def _find_splits(self, opening: Opening) -> list[tuple[Dataset, str]]:
        """Find the splits of a format 1 opening in the store, since it has only fingerprints."""
        return [
            self._sealed_splits[label]
            for label in opening["labels"]
            if label in self._sealed_splits
        ]

    @functools.cached_property
    def _sealed_splits(self) -> dict[str, tuple[Dataset, str]]:
        manifests = self.folder.parents[1].glob(f"data/{self.folder.name}/*/manifest.json")
        return {
            split["fingerprint"]: (Dataset(path.parent), name)
            for path in manifests
            for name, split in read_note(path).get("splits", {}).items()
            if split["sealed"] and (path.parent / "sealed").exists()
        }
