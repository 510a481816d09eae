"""The ledger: which plan opened which sealed labels, when, and at which commit.

Each opening is a file of its own, since appending is not atomic on every shared file system.
"""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from common.store.files import read_record, write_record
from common.store.provenance import commit
from common.store.runs import now

REMEDY = "Restore it from a backup: without it no report can be called confirmatory."


@dataclass(frozen=True)
class Ledger:
    folder: Path

    @classmethod
    def of(cls, root: Path, study: str) -> "Ledger":
        return cls(root / "ledger" / study)

    def openings(self) -> list[dict[str, Any]]:
        """Oldest first."""
        return [read_record(path, REMEDY) for path in sorted(self.folder.glob("*.json"))]

    def has_opened(self, plan: str) -> bool:
        return any(self.folder.glob(f"*-{plan}.json"))

    def open(
        self, labels: Collection[str], plan: str, experiment: str, code: str
    ) -> list[dict[str, Any]]:
        """Log an opening. Returns the earlier ones that were the first for any of `labels`."""
        with FileLock(self.folder / ".lock"):
            earlier = self.openings()
            write_record(
                self.folder / f"{len(earlier):08d}-{plan}.json",
                {
                    "time": now(),
                    "experiment": experiment,
                    "plan": plan,
                    "code": code,
                    "commit": commit(),
                    "labels": sorted(labels),
                },
            )
        return first_openings(labels, earlier)


def first_openings(labels: Collection[str], openings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    unopened, firsts = set(labels), []
    for opening in openings:
        if not unopened.isdisjoint(opening["labels"]):
            firsts.append(opening)
            unopened.difference_update(opening["labels"])
    return firsts
