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
from filelock import FileLock

from common.files import (
    content_hash,
    read_checked,
    read_note,
    read_record,
    write_bytes,
    write_record,
)
from common.store.data import Dataset, from_parquet, to_parquet
from common.store.labels import hashed_table
from common.store.runs import now

REMEDY = "Restore it from a backup: without it no report can be called confirmatory."
Opening = dict[str, Any]


@dataclass(frozen=True)
class Ledger:
    folder: Path

    @classmethod
    def of(cls, root: Path, study: str) -> "Ledger":
        return cls(root / "ledger" / study)

    def openings(self) -> list[Opening]:
        """Oldest first."""
        paths = sorted(self.folder.glob("*.json"))
        return [read_record(path, REMEDY) | {"file": path.name} for path in paths]

    def files(self) -> list[Path]:
        return [*self.folder.glob("*.json"), *self.folder.glob("labels/*.parquet")]

    @contextmanager
    def locked(self) -> Iterator[None]:
        with FileLock(self.folder / ".lock"):
            yield

    def add(self, opening: Opening, tables: Mapping[str, pd.DataFrame]) -> Opening:
        """Under the lock. `tables` holds the hashed labels, by the fingerprint of their split."""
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
        """The values of `data.seed` that it opened."""
        if "seeds" in opening:
            return set(opening["seeds"])
        return {data.manifest["recipe"].get("seed") for data, _ in self._splits(opening)}

    def tables(self, opening: Opening) -> Iterator[pd.DataFrame]:
        if "tables" not in opening:
            yield from (hashed_table(data, split) for data, split in self._splits(opening))
        for name, expected in opening.get("tables", {}).items():
            yield from_parquet(read_checked(self.folder / name, expected, REMEDY))

    def _splits(self, opening: Opening) -> list[tuple[Dataset, str]]:
        """An opening of format 1 has only fingerprints, so its data is looked for in the store."""
        return [self._stored[label] for label in opening["labels"] if label in self._stored]

    @functools.cached_property
    def _stored(self) -> dict[str, tuple[Dataset, str]]:
        manifests = self.folder.parents[1].glob(f"data/{self.folder.name}/*/manifest.json")
        return {
            split["fingerprint"]: (Dataset(path.parent), name)
            for path in manifests
            for name, split in read_note(path).get("splits", {}).items()
            if split["sealed"] and (path.parent / "sealed").exists()
        }
