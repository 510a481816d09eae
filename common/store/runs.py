"""A run's folder and its state. Imports nothing heavy: `status` reads thousands of these.

    runs/<study>/<condition>-seed<seed>-<recipe hash>/<weights hash>_<predictions hash>/

Runs of one recipe under different code lie side by side, so retraining never overwrites.
"""

import json
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import Timeout

from common.errors import WithheldError
from common.files import read_checked, read_note, read_record, write_bytes, write_record
from common.locks import file_lock

WEIGHTS, HISTORY, PREDICTIONS = "weights.safetensors", "history.parquet", "predictions.parquet"
STATE = "state.pt"
SNAPSHOTS = "snapshots"  # a folder for each step, with the same three files as the run itself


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
    def weights_code(self) -> str:
        """The part of `code` that decides the weights."""
        return self.code.partition("_")[0]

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
        return os.path.exists(f"{self.folder}/manifest.json")

    @property
    def remedy(self) -> str:
        return f"Delete {self.folder} and `withheld run` trains it again."

    @cached_property
    def manifest(self) -> dict[str, Any]:
        return read_record(self.folder / "manifest.json", self.remedy)

    @cached_property
    def _unchecked_manifest(self) -> dict[str, Any]:
        """The manifest, or an empty one if it is damaged. Any real use of the run reports that."""
        try:
            return dict(json.loads((self.folder / "manifest.json").read_bytes()))
        except OSError, ValueError, TypeError:
            return {}

    @property
    def stages(self) -> list[str] | None:
        """The names of the recipe's class, `generate`, `train` and `predict`."""
        return self._unchecked_manifest.get("stages")

    @property
    def precision(self) -> str:
        """The precision that really ran. Older manifests have only the recipe's, which did."""
        return self.manifest.get("precision") or self.manifest["config"]["trainer"]["precision"]

    def lineage(self) -> list[Run]:
        """This finished run, then the runs that it descends from."""
        parent = self.manifest["parent"]
        return [self, *(Run(self.root / parent["folder"]).lineage() if parent else ())]

    def content(self, name: str) -> bytes:
        return read_checked(self.folder / name, self.manifest["files"][name], self.remedy)

    @property
    def snapshots(self) -> list[int]:
        return [*self.manifest.get("snapshots", ())]

    def file_at(self, step: int | None, name: str) -> str:
        """The name of a file of the snapshot at `step`, or without a step, of the run itself."""
        if step is None:
            return name
        if step not in (steps := self.snapshots):
            shown = [*steps[:3], "...", steps[-1]] if len(steps) > 6 else steps
            raise WithheldError(
                f"{self.name} has no snapshot at step {step}. "
                + (f"It has {', '.join(map(str, shown))}." if steps else "")
                + ("" if steps else "Train it with trainer.snapshot_every=<steps>.")
            )
        return f"{SNAPSHOTS}/{int(step)}/{name}"

    def store(self, name: str, content: bytes) -> str:
        """Write one of the run's results, read-only, and return its hash."""
        if self.done:
            raise WithheldError(f"{self.name} is finished, and a finished run is never written to.")
        return write_bytes(self.folder / name, content, mode=0o444)

    def versions(self) -> list[Run]:
        """The finished runs of this recipe under any code, newest first."""
        finished = [run for run in self.siblings() if run.done]
        if len(finished) > 1:
            finished.sort(key=lambda run: run._unchecked_manifest.get("finished", ""), reverse=True)
        return finished

    def siblings(self) -> list[Run]:
        """The runs of this recipe under any code, finished or not."""
        folder = self.folder.parent
        try:
            return [Run(folder / name) for name in sorted(os.listdir(folder))]
        except FileNotFoundError:
            return []

    def state(self) -> State:
        state = self.folder_state()
        return State.STALE if state is State.PENDING and self.versions() else state

    def folder_state(self) -> State:
        """Return the state of this folder alone, ignoring runs of other versions of the code."""
        if self.done:
            return State.DONE
        if not os.path.exists(self.folder):
            return State.PENDING
        if self._is_claimed():
            return State.RUNNING
        if self.done:  # it finished between the two looks
            return State.DONE
        if self.note("failure"):
            return State.FAILED
        if self.note("attempt"):
            return State.INTERRUPTED
        return State.PENDING

    @contextmanager
    def claim(self, wait: float = 0.25) -> Iterator[bool]:
        """Try to lock the run for writing, and yield whether that worked.

        The lock ends with the process that holds it. The short default wait outlasts a `status`
        that happens to be testing the lock.
        """
        lock = file_lock(self.folder / ".claim")
        try:
            lock.acquire(timeout=wait)
        except Timeout:
            yield False
            return
        try:
            yield True
        finally:
            lock.release()

    def _is_claimed(self) -> bool:
        if not (self.folder / ".claim").exists():
            return False
        with self.claim(wait=0) as free:
            return not free

    def begin(
        self, pack: Sequence[str], origin: Mapping[str, Any], not_packed: str | None = None
    ) -> None:
        """Record that training starts, and in which pack, with a token that outlasts resumes."""
        earlier = self.note("attempt")
        note = {
            "token": earlier.get("token") or uuid.uuid4().hex[:12],
            "pack": [*pack],
            "not_packed": not_packed or earlier.get("not_packed"),
            **origin,
        }
        if not note.items() <= earlier.items():
            self.write_note("attempt", note)
        self.clear_failure()

    def forget_attempt(self) -> None:
        """Drop the token, so that the next start gets a new one, and new curves in the logger."""
        (self.work / "attempt.json").unlink(missing_ok=True)

    def fail(self, cause: str, detail: str = "") -> None:
        with suppress(OSError):  # on a full disk; the launcher also hears the cause directly
            self.write_note("failure", {"cause": cause})
            self.log(f"failed: {cause}\n{detail}".rstrip())

    def fail_unless_taken(self, cause: str, detail: str = "") -> bool:
        """Mark the run as failed, without holding its claim, unless it is claimed or finished."""
        with self.claim() as ours:
            if failed := ours and not self.done:
                self.fail(cause, detail)
        return failed

    def clear_failure(self) -> None:
        (self.work / "failure.json").unlink(missing_ok=True)

    def note(self, name: str) -> dict[str, Any]:
        return read_note(self.work / f"{name}.json")

    def write_note(self, name: str, note: dict[str, Any]) -> None:
        write_record(self.work / f"{name}.json", note)

    def log(self, line: str) -> None:
        try:
            with self.log_file.open("a", encoding="utf-8", errors="replace") as file:
                file.write(f"{now()} {line}\n")
        except OSError as error:
            error.filename = str(self.log_file)
            raise
