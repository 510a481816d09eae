"""A run's own place, for a stage whose work is more than one small fit.

A study's `train` and `predict` are given it if they have a parameter named `workspace`.
"""

import json
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from common.files import read_checked, write_with
from common.store.runs import Run


@dataclass(frozen=True)
class Workspace:
    run: Run
    ancestors: Sequence[Run]  # its parent first
    device: str
    steps: int  # the recipe's, which is how `status` counts progress
    # Both go into the manifest. `files` holds the hash of each further file in the run's folder.
    files: dict[str, str] = field(default_factory=dict)
    evidence: dict[str, Any] = field(default_factory=dict)

    def ancestor(self, condition: str) -> Run:
        return next(r for r in self.ancestors if r.manifest["config"]["condition"] == condition)

    def keep(self, name: str, write: Callable[[Path], object]) -> None:
        self.files[name] = write_with(self.run.folder / name, write, mode=0o444)

    def read(self, name: str) -> bytes:
        """A file that this run has kept. It is how `train` leaves a result for `predict`."""
        return read_checked(self.run.folder / name, self.files[name], self.run.remedy)

    def scratch(self, folder: Path) -> Workspace:
        """Return a workspace that reads this one's kept files, and writes only to `folder`."""
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "work").mkdir(parents=True)
        for name in self.files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).symlink_to(self.run.folder / name)
        return replace(self, run=Run(folder), files={**self.files}, evidence={**self.evidence})

    def once(self, name: str, work: Callable[[], Any]) -> Any:
        """Call `work` and return its result through JSON. A resumed run reuses the saved result."""
        if not (note := self.run.note(f"once-{name}")):
            note = {"result": json.loads(json.dumps(work()))}
            self.run.write_note(f"once-{name}", note)
        return note["result"]

    def progress(self, done: int, total: int, seconds: float) -> None:
        step = self.steps * done / total
        self.run.write_note("progress", {"step": int(step), "steps_per_second": step / seconds})
        self.run.log(f"{done:,} of {total:,} done")
