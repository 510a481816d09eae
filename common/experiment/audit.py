"""Rechecking stored runs and their data against the hashes in their manifests."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from common.errors import WithheldError
from common.experiment.cell import Cell
from common.files import check_file
from common.store.data import Dataset
from common.store.finished import FinishedRun
from common.store.runs import STATE, WEIGHTS, Run

SHOWN = 10


def verify_runs(runs: Iterable[tuple[Cell, Run]], whole: bool = True) -> list[FinishedRun]:
    """Check each file's hash and return the finished runs, or raise an error naming each fault.

    A store that is not `whole` came from an archive, and lacks the files that no analysis reads.
    """
    datasets: dict[Path, Dataset] = {}
    finished, faults = [], []
    for cell, run in runs:
        try:
            _check_run(cell, run, whole)
            finished.append(
                FinishedRun(cell.axes, cell.recipe, run, _check_data(run, datasets, whole))
            )
        except WithheldError as error:
            faults.append(str(error))
    if faults:
        raise WithheldError(join_truncated(list(dict.fromkeys(faults))))
    return finished


def join_truncated(lines: list[str]) -> str:
    """Join the first `SHOWN` lines, and say how many more there are."""
    more = [f"... and {len(lines) - SHOWN} more"] if len(lines) > SHOWN else []
    return "\n".join(lines[:SHOWN] + more)


def _check_run(cell: Cell, run: Run, whole: bool) -> None:
    manifest = run.manifest
    if (manifest["name"], manifest["code"]) != (cell.name, run.code):
        raise WithheldError(
            f"{run.folder} holds a duplicate of another run, {manifest['name']}. {run.remedy}"
        )
    _check_files(run, whole)
    if whole and manifest.get("state"):
        check_file(run.folder / STATE, manifest["state"], run.remedy)
    if parent := manifest["parent"]:
        _check_parent(run, parent)


def _check_files(holder: Run | Dataset, whole: bool) -> None:
    for name, expected in holder.manifest["files"].items():
        if whole or (holder.folder / name).exists():
            check_file(holder.folder / name, expected, holder.remedy)


def _check_parent(run: Run, parent: Mapping[str, str]) -> None:
    stored = Run(run.root / parent["folder"])
    if stored.manifest["files"][WEIGHTS] != parent["weights"]:
        raise WithheldError(
            f"{run.name} started from other weights than {stored.name} now has. {run.remedy}"
        )


def _check_data(run: Run, known: dict[Path, Dataset], whole: bool) -> Dataset:
    folder = run.root / run.manifest["data"]["folder"]
    if folder not in known:
        data = Dataset(folder)
        _check_files(data, whole)
        known[folder] = data
    if known[folder].fingerprint != run.manifest["data"]["fingerprint"]:
        raise WithheldError(
            f"{run.name} was trained on other data than {folder} holds. {run.remedy}"
        )
    return known[folder]
