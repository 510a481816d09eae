"""Generated data: readable Parquet splits, with test labels in separate, sealed files."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import pandas.io.parquet
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from common.code.loaded import note_reader
from common.files import (
    content_hash,
    digest,
    read_checked,
    read_record,
    write_bytes,
    write_record,
)
from common.locks import file_lock

# These readers are wrapped here, since each study imports this module before it reads a file.
note_reader(pandas.io.parquet, "_get_path_or_handle")
note_reader(pyarrow.parquet, "read_table")
note_reader(pyarrow.csv, "read_csv")


@dataclass(frozen=True)
class Split:
    rows: pd.DataFrame
    sealed: tuple[str, ...] = ()  # the columns that only analysis may read


@dataclass(frozen=True)
class Generated:
    """What a study's `generate` returns. `evidence` holds the outcome of its checks, as JSON."""

    splits: Mapping[str, Split]
    evidence: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Dataset:
    """The open part of stored data. Each split has a column `example`: 0, 1, 2, ..."""

    folder: Path

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return read_record(self.folder / "manifest.json", self.remedy)

    @property
    def remedy(self) -> str:
        return f"Delete {self.folder} and `withheld run` generates it again."

    @property
    def fingerprint(self) -> str:
        return str(self.manifest["fingerprint"])

    @property
    def sealed_splits(self) -> list[str]:
        return [name for name, split in self.manifest["splits"].items() if split["sealed"]]

    def read(self, split: str) -> pd.DataFrame:
        return from_parquet(self.content(f"{split}.parquet"))

    def content(self, name: str) -> bytes:
        return read_checked(self.folder / name, self.manifest["files"][name], self.remedy)


def sealed_file(split: str) -> str:
    return f"sealed/{split}.parquet"


def ensure_dataset(
    folder: Path, recipe: Mapping[str, Any], generate: Callable[[], Generated]
) -> None:
    """Generate into `folder` unless that is done. Of several callers, all but one wait."""
    if (folder / "manifest.json").exists():
        return
    with file_lock(folder.with_name(f".{folder.name}.lock")):
        if not (folder / "manifest.json").exists():
            _write_dataset(folder, recipe, generate())


def _write_dataset(folder: Path, recipe: Mapping[str, Any], generated: Generated) -> None:
    files, splits = {}, {}
    for name, split in generated.splits.items():
        rows = split.rows.reset_index(drop=True).rename_axis("example").reset_index()
        tables = {f"{name}.parquet": rows.drop(columns=list(split.sealed))}
        if split.sealed:
            tables[sealed_file(name)] = rows[["example", *split.sealed]]
        for file, table in tables.items():
            files[file] = write_bytes(folder / file, to_parquet(table))
        splits[name] = {"rows": len(rows), "sealed": split.sealed, "fingerprint": _hash_rows(rows)}
    write_record(
        folder / "manifest.json",
        {
            "recipe": recipe,
            "fingerprint": digest({name: split["fingerprint"] for name, split in splits.items()}),
            "splits": splits,
            "files": files,
            "evidence": generated.evidence,
        },
    )


def _hash_rows(rows: pd.DataFrame) -> str:
    """Hash the values as CSV text, since Parquet's bytes vary with the writer's version."""
    buffer = io.BytesIO()
    pyarrow.csv.write_csv(pa.Table.from_pandas(rows, preserve_index=False), buffer)
    return content_hash(buffer.getvalue())


def to_parquet(rows: pd.DataFrame) -> bytes:
    return bytes(rows.to_parquet(index=False, compression="zstd"))


def from_parquet(content: bytes) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(content))
