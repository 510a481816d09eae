"""A run's folder and its state. Imports nothing heavy: `status` reads thousands of these.

    runs/<study>/<condition>-seed<seed>-<recipe hash>/<code hash>/

Runs of one recipe under different code lie side by side, so retraining never overwrites.
"""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from common.errors import WithheldError
from common.store.files import read_checked, read_note, read_record, write_bytes, write_record

WEIGHTS = "weights.safetensors"


class State(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    INTERRUPTED = "interrupted"
    FAILED = "failed"
    STALE = "stale"
    DONE = "done"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def name(self) -> str:
        return self.folder.parent.name

    @property
    def code(self) -> str:
        return self.folder.name

    @property
    def root(self) -> Path:
        return self.folder.parents[3]

    @property
    def log_file(self) -> Path:
        return self.folder / "log.txt"

    @property
    def work(self) -> Path:
        """Checkpoints and notes of an unfinished run. Removed when the run is done."""
        return self.folder / "work"

    @property
    def done(self) -> bool:
        return (self.folder / "manifest.json").exists()

    @property
    def remedy(self) -> str:
        return f"Delete {self.folder} and `withheld run` trains it again."

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return read_record(self.folder / "manifest.json", self.remedy)

    def lineage(self) -> list["Run"]:
        """This finished run, then the runs that it descends from."""
        parent = self.manifest["parent"]
        return [self, *(Run(self.root / parent["folder"]).lineage() if parent else ())]

    def content(self, name: str) -> bytes:
        return read_checked(self.folder / name, self.manifest["files"][name], self.remedy)

    def store(self, name: str, content: bytes) -> str:
        """Write one of the run's results, read-only, and return its hash."""
        if self.done:
            raise WithheldError(f"{self.name} is finished, and a finished run is never written to.")
        return write_bytes(self.folder / name, content, mode=0o444)

    def versions(self) -> list["Run"]:
        """The finished runs of this recipe under any code, newest first."""
        found = [Run(path.parent) for path in self.folder.parent.glob("*/manifest.json")]
        if len(found) > 1:
            found.sort(key=lambda run: read_note(run.folder / "manifest.json").get("finished", ""))
        return found[::-1]

    def state(self) -> State:
        if not self.folder.parent.exists():
            return State.PENDING
        if self.done:
            return State.DONE
        if self._held():
            return State.RUNNING
        if self.done:  # it finished between the two looks
            return State.DONE
        if self.note("failure"):
            return State.FAILED
        if self.note("attempt"):
            return State.INTERRUPTED
        return State.STALE if self.versions() else State.PENDING

    @contextmanager
    def claim(self, wait: float = 0.25) -> Iterator[bool]:
        """The sole right to write here, if it can be had. It ends with the process that holds it.

        The short default wait outlasts a `status` that happens to be testing the lock.
        """
        lock = FileLock(self.folder / ".claim")
        try:
            lock.acquire(timeout=wait)
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            lock.release()

    def _held(self) -> bool:
        if not (self.folder / ".claim").exists():
            return False
        with self.claim(wait=0) as free:
            return not free

    def begin(
        self, pack: Sequence[str], origin: Mapping[str, Any], not_packed: str | None = None
    ) -> None:
        """Record an attempt and its pack, with a token that lasts through resumes."""
        earlier = self.note("attempt")
        note = {
            "token": earlier.get("token") or uuid.uuid4().hex[:12],
            "pack": [*pack],
            "not_packed": not_packed or earlier.get("not_packed"),
            **origin,
        }
        if not note.items() <= earlier.items():
            self.write_note("attempt", note)
        self.forgive()

    def forget_attempt(self) -> None:
        """The next one gets a new token, and so new curves in the logger."""
        (self.work / "attempt.json").unlink(missing_ok=True)

    def fail(self, cause: str, detail: str = "") -> None:
        with suppress(OSError):  # on a full disk; the launcher also hears the cause directly
            self.write_note("failure", {"cause": cause})
            self.log(f"failed: {cause}\n{detail}".rstrip())

    def fail_unless_taken(self, cause: str, detail: str = "") -> bool:
        """For a caller without the claim. A run that is claimed or finished is left alone."""
        with self.claim() as ours:
            if failed := ours and not self.done:
                self.fail(cause, detail)
        return failed

    def forgive(self) -> None:
        (self.work / "failure.json").unlink(missing_ok=True)

    def note(self, name: str) -> dict[str, Any]:
        return read_note(self.work / f"{name}.json")

    def write_note(self, name: str, note: dict[str, Any]) -> None:
        write_record(self.work / f"{name}.json", note)

    def log(self, line: str) -> None:
        try:
            with self.log_file.open("a") as file:
                file.write(f"{now()} {line}\n")
        except OSError as error:
            error.filename = str(self.log_file)
            raise
