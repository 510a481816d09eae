"""Finding what a store holds that the current code does not use, and whether it was replaced."""

import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from common.errors import UsageError, WithheldError
from common.experiment.audit import verify_runs
from common.experiment.cell import Cell
from common.experiment.identity import Identities
from common.experiment.study import Study, Target
from common.files import PARTIAL
from common.store.runs import Run, State

ABANDONED_SECONDS = 24 * 3600  # after which nobody is still writing a partial file
RunFilter = Callable[[Run, Mapping[str, Any]], bool]  # takes a run and its recipe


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
            (self.path / "manifest.json").unlink(missing_ok=True)  # so no remnant looks finished
            shutil.rmtree(self.path)
        else:
            self.path.unlink(missing_ok=True)


def find_unused(
    root: Path, study: Study, run_filter: RunFilter | None, only_copies: bool
) -> list[Unused]:
    """List what could be deleted among the study's runs, or among those that pass `run_filter`.

    Runs come before their parents. An only copy is always listed, but unless `only_copies` are to
    be deleted too, its parents and its data are kept.
    """
    runs = [Run(path) for path in sorted(root.glob(f"runs/{study.name}/*/*")) if path.is_dir()]
    if running := [run for run in runs if run.state() is State.RUNNING]:
        raise WithheldError(f"{running[0].name} is running. Clean when {study.name} is idle.")
    current = _CurrentCode(root, study)
    selected = [
        run for run in runs if not run_filter or run_filter(run, _run_record(run).get("config", {}))
    ]
    unused_runs = {run: entry for run in selected if (entry := current.as_unused(run))}
    kept = [
        run
        for run in runs
        if run not in unused_runs or (unused_runs[run].only_copy and not only_copies)
    ]
    for run in kept:  # the list grows, so that parents of parents are kept too
        if (parent := _parent(run)) and parent in unused_runs and parent not in kept:
            del unused_runs[parent]
            kept.append(parent)
    entries = [unused_runs[run] for run in sorted(unused_runs, key=_depth, reverse=True)]
    entries += [
        Unused(run.work, "checkpoints of a finished run")
        for run in {*kept}.intersection(selected)
        if run.done and run.work.exists()
    ]
    if run_filter is None:
        entries += current.old_data(kept)
        entries += [file for file in _abandoned_files(root, study) if not _is_inside(file, entries)]
    return entries


class _CurrentCode:
    """Compares stored runs with what the current code would make from their recipes."""

    def __init__(self, root: Path, study: Study) -> None:
        self.root, self.study = root, study
        self._identities: dict[tuple[str, ...], Identities] = {}

    def cell(self, run: Run) -> Cell | None:
        """Rebuild a run's cell, or return None if its recipe or its stages cannot be read."""
        stages = tuple(_run_record(run).get("stages", self.study.stages))
        # Format 1 does not name the recipe's class, but a later run of that recipe does.
        records = map(_run_record, (run, *run.siblings()))
        record = next((candidate for candidate in records if "class" in candidate), None)
        try:
            if stages not in self._identities:
                names = ("recipe", "generate", "train", "predict")
                targets = {n: Target(_target_=t) for n, t in zip(names, stages, strict=True)}
                self._identities[stages] = Identities(
                    self.root, self.study.model_copy(update=targets)
                )
            cell = record and Cell.from_record(self._identities[stages], record)
            return cell if cell and cell.run else None
        except UsageError, ValidationError, ImportError, AttributeError:
            return None

    def as_unused(self, run: Run) -> Unused | None:
        """Say why the run could be deleted, or return None if it must stay."""
        cell = self.cell(run)
        if cell is None and "class" in _run_record(run):
            return None  # its code is not installed here
        if cell and cell.run == run:
            return None
        replaced = cell is not None and cell.matches(run) and _is_intact(cell)
        if run.done:
            why = "stale, and replaced" if replaced else "stale, and the ONLY copy"
            return Unused(run.folder, why, only_copy=not replaced)
        if run.note("slurm") and not run.note("failure"):
            return None  # queued, perhaps from another checkout
        only_copy = not replaced and any(run.work.glob("resume-*.pt"))
        why = "with the ONLY copy of its checkpoint" if only_copy else "and of other code"
        return Unused(run.folder, f"unfinished, {why}", only_copy)

    def old_data(self, kept: Collection[Run]) -> Iterator[Unused]:
        """Yield the data that no kept run uses, once the same settings were generated again."""
        if any(not run.done and (run.note("slurm") or not self.cell(run)) for run in kept):
            return  # there is no knowing which data those use
        current = {cell.data_folder for run in kept if (cell := self.cell(run))}
        used = current | {self.root / run.manifest["data"]["folder"] for run in kept if run.done}
        replaced = {folder.name.partition("-")[0] for folder in current if folder.exists()}
        for folder in sorted(self.root.glob(f"data/{self.study.name}/[!.]*")):
            if folder not in used and folder.name.partition("-")[0] in replaced:
                yield Unused(folder, "data of other code, which no kept run uses")


def _is_intact(cell: Cell) -> bool:
    try:
        return cell.run.done and bool(verify_runs([(cell, cell.run)]))
    except WithheldError:
        return False


def _run_record(run: Run) -> dict[str, Any]:
    """Read a run's manifest, or its notes if it is unfinished.

    An unreadable manifest raises and stops the cleaning, since its run may depend on any other.
    """
    return run.manifest if run.done else run.note("slurm") | run.note("attempt")


def _parent(run: Run) -> Run | None:
    parent = _run_record(run).get("parent")
    return Run(run.root / parent["folder"]) if parent else None


def _depth(run: Run) -> int:
    return 1 + _depth(parent) if (parent := _parent(run)) else 0


def _abandoned_files(root: Path, study: Study) -> Iterator[Unused]:
    for path in sorted(root.glob(f"*/{study.name}/**/.*{PARTIAL}")):
        if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
            yield Unused(path, "half-written")


def _is_inside(entry: Unused, others: Collection[Unused]) -> bool:
    return any(entry.path.is_relative_to(other.path) for other in others)
