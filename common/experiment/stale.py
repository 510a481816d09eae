"""What a store holds that the present code has no use for, and which of it has been replaced."""

import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from common.errors import UsageError, WithheldError
from common.experiment.audit import audited
from common.experiment.cell import Cell
from common.experiment.identity import Identities
from common.experiment.study import Study, Target
from common.files import PARTIAL
from common.store.runs import Run, State

ABANDONED_SECONDS = 24 * 3600  # after which nobody is still writing a partial file
Named = Callable[[Run, Mapping[str, Any]], bool]  # whether a run, with this recipe, was asked for


@dataclass(frozen=True)
class Unused:
    path: Path
    why: str
    only_copy: bool = False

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


def unused(root: Path, study: Study, named: Named | None, only_copies: bool) -> list[Unused]:
    """Of the runs that are `named`, or of all the study's. Dependants come before parents.

    Unless `only_copies` are to go too, they are listed but keep their parents and their data.
    """
    runs = [Run(path) for path in sorted(root.glob(f"runs/{study.name}/*/*")) if path.is_dir()]
    if running := [run for run in runs if run.state() is State.RUNNING]:
        raise WithheldError(f"{running[0].name} is running. Clean when {study.name} is idle.")
    present = _Present(root, study)
    asked = [run for run in runs if not named or named(run, _record(run).get("config", {}))]
    found = {run: verdict for run in asked if (verdict := present.verdict(run))}
    kept = [run for run in runs if run not in found or (found[run].only_copy and not only_copies)]
    for run in kept:  # which grows, so that parents of parents are kept too
        if (parent := _parent(run)) and parent in found and parent not in kept:
            del found[parent]
            kept.append(parent)
    listed = [found[run] for run in sorted(found, key=_depth, reverse=True)]
    listed += [
        Unused(run.work, "checkpoints of a finished run")
        for run in {*kept}.intersection(asked)
        if run.done and run.work.exists()
    ]
    if named is None:
        listed += present.old_data(kept)
        listed += [each for each in _partial(root, study) if not _within(each, listed)]
    return listed


class _Present:
    """What the present code makes of stored runs, each under the stages that made it."""

    def __init__(self, root: Path, study: Study) -> None:
        self.root, self.study = root, study
        self._identities: dict[tuple[str, ...], Identities] = {}

    def cell(self, run: Run) -> Cell | None:
        """Nothing where its recipe or its stages can no longer be read."""
        stages = tuple(_record(run).get("stages", self.study.stages))
        # Format 1 does not name the recipe's class, but a later run of that recipe does.
        records = (_record(each) for each in (run, *run.siblings()))
        record = next((each for each in records if "class" in each), None)
        try:
            if stages not in self._identities:
                names = ("recipe", "generate", "train", "predict")
                own = {n: Target(_target_=t) for n, t in zip(names, stages, strict=True)}
                self._identities[stages] = Identities(self.root, self.study.model_copy(update=own))
            cell = record and Cell.stored(self._identities[stages], record)
            return cell if cell and cell.run else None
        except (UsageError, ValidationError, ImportError, AttributeError):
            return None

    def verdict(self, run: Run) -> Unused | None:
        cell = self.cell(run)
        if cell is None and "class" in _record(run):
            return None  # its code is not installed here
        if cell and cell.run == run:
            return None
        replaced = cell is not None and cell.is_of(run) and _is_whole(cell)
        if run.done:
            why = "stale, and replaced" if replaced else "stale, and the ONLY copy"
            return Unused(run.folder, why, only_copy=not replaced)
        if run.note("slurm") and not run.note("failure"):
            return None  # queued, perhaps from another checkout
        only_copy = not replaced and any(run.work.glob("resume-*.pt"))
        why = "with the ONLY copy of its checkpoint" if only_copy else "and of other code"
        return Unused(run.folder, f"unfinished, {why}", only_copy)

    def old_data(self, kept: Collection[Run]) -> Iterator[Unused]:
        """Data goes only when the same settings have been generated again."""
        if any(not run.done and (run.note("slurm") or not self.cell(run)) for run in kept):
            return  # there is no knowing which data those use
        current = {cell.data_folder for run in kept if (cell := self.cell(run))}
        used = current | {self.root / run.manifest["data"]["folder"] for run in kept if run.done}
        replaced = {folder.name.partition("-")[0] for folder in current if folder.exists()}
        for folder in sorted(self.root.glob(f"data/{self.study.name}/[!.]*")):
            if folder not in used and folder.name.partition("-")[0] in replaced:
                yield Unused(folder, "data of other code, which no kept run uses")


def _is_whole(cell: Cell) -> bool:
    try:
        return cell.run.done and bool(audited([(cell, cell.run)]))
    except WithheldError:
        return False


def _record(run: Run) -> dict[str, Any]:
    """A manifest that cannot be read stops the cleaning, since its run may depend on any other."""
    return run.manifest if run.done else run.note("slurm") | run.note("attempt")


def _parent(run: Run) -> Run | None:
    parent = _record(run).get("parent")
    return Run(run.root / parent["folder"]) if parent else None


def _depth(run: Run) -> int:
    return 1 + _depth(parent) if (parent := _parent(run)) else 0


def _partial(root: Path, study: Study) -> Iterator[Unused]:
    for path in sorted(root.glob(f"*/{study.name}/**/.*{PARTIAL}")):
        if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
            yield Unused(path, "half-written")


def _within(one: Unused, others: Collection[Unused]) -> bool:
    return any(one.path.is_relative_to(other.path) for other in others)
