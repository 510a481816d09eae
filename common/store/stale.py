"""What a store holds that the present code has no use for."""

import shutil
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.errors import UsageError, WithheldError
from common.experiment.study import Study, data_code, run_code, targets_in
from common.store.files import PARTIAL
from common.store.runs import Run, State

ABANDONED_SECONDS = 24 * 3600  # after which nobody is still writing a partial file


@dataclass(frozen=True)
class Unused:
    path: Path
    why: str

    @property
    def size(self) -> int:
        files = self.path.rglob("*") if self.path.is_dir() else [self.path]
        return sum(file.stat().st_size for file in files if file.is_file())

    def delete(self) -> None:
        if self.path.is_dir():
            (self.path / "manifest.json").unlink(missing_ok=True)  # so no half of it looks whole
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)


def unused(root: Path, study: Study, names: Collection[str] | None) -> list[Unused]:
    """Of the runs with these `names`, or of all the study's. Dependants come before parents."""
    runs = [Run(path) for path in sorted(root.glob(f"runs/{study.name}/*/*")) if path.is_dir()]
    if running := [run for run in runs if run.state() is State.RUNNING]:
        raise WithheldError(f"{running[0].name} is running. Clean when {study.name} is idle.")
    found = {
        run: why
        for run in runs
        if (names is None or run.name in names) and (why := _why(run, study))
    }
    kept = [run for run in runs if run not in found]
    for run in kept:  # which grows, so that parents of parents are kept too
        if (parent := _parent(run)) and found.pop(parent, None):
            kept.append(parent)
    listed = [Unused(run.folder, found[run]) for run in sorted(found, key=_depth, reverse=True)]
    listed += [
        Unused(r.work, "checkpoints of a finished run") for r in kept if r.done and r.work.exists()
    ]
    if names is None:
        listed += _old_data(root, study, kept)
        listed += [each for each in _partial(root, study) if not _within(each, listed)]
    return listed


def _why(run: Run, study: Study) -> str | None:
    if _record(run).get("stages", study.stages) != study.stages:
        return None  # an experiment with stages of its own made it
    if not run.done:
        old = run.code.partition("-")[0] != run_code(study, ())
        queued = run.note("slurm") and not run.note("failure")  # perhaps from another checkout
        return "unfinished, and of other code" if old and not queued else None
    try:
        present = run_code(study, tuple(targets_in(run.manifest["config"])))
    except UsageError:
        return None  # its condition's code is not installed here
    if run.code == present:
        return None
    return (
        "stale, and retrained"
        if Run(run.folder.with_name(present)).done
        else "stale, NOT retrained"
    )


def _record(run: Run) -> dict[str, Any]:
    """A manifest that cannot be read stops the cleaning, since its run may depend on any other."""
    return run.manifest if run.done else run.note("slurm") | run.note("attempt")


def _parent(run: Run) -> Run | None:
    parent = _record(run).get("parent")
    return Run(run.root / parent["folder"]) if parent else None


def _depth(run: Run) -> int:
    return 1 + _depth(parent) if (parent := _parent(run)) else 0


def _old_data(root: Path, study: Study, kept: Collection[Run]) -> Iterator[Unused]:
    if any(run.note("slurm") for run in kept if not run.done):
        return  # there is no knowing which data those use
    used = {root / run.manifest["data"]["folder"] for run in kept if run.done}
    for folder in sorted(root.glob(f"data/{study.name}/[!.]*")):
        if folder not in used and not folder.name.endswith(data_code(study)):
            yield Unused(folder, "data of other code, which no kept run uses")


def _partial(root: Path, study: Study) -> Iterator[Unused]:
    for path in sorted(root.glob(f"*/{study.name}/**/.*{PARTIAL}")):
        if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
            yield Unused(path, "half-written")


def _within(one: Unused, others: Collection[Unused]) -> bool:
    return any(one.path.is_relative_to(other.path) for other in others)
