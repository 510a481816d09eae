"""Resume checkpoints: a file for each member, so that a pack can be split between attempts.

A member's older checkpoint is removed only when the whole pack has its newer one. Wherever a kill
falls, there is a step that all members can resume from.
"""

import io
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from common.store.files import content_hash, read_checked, write_bytes


def steps_in(folder: Path) -> set[int]:
    return {_step(path) for path in folder.glob("resume-*")} or {0}


def cohorts(folders: Sequence[Path]) -> list[tuple[int, list[int]]]:
    """Groups of members, by index, each with the latest step that the whole group has."""
    left = {index: steps_in(folder) for index, folder in enumerate(folders)}
    groups = []
    while left:
        counts = Counter(step for steps in left.values() for step in steps)
        step = max(counts, key=lambda each: (counts[each], each))
        groups.append((step, [index for index, steps in left.items() if step in steps]))
        left = {index: steps for index, steps in left.items() if step not in steps}
    return groups


def mark_start(folder: Path) -> None:
    """Step 0 needs no state, but stays on offer until the whole pack has a later step."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "resume-0").touch()


def save(step: int, states: Iterable[tuple[Path, dict[str, Any]]]) -> None:
    written = []
    for folder, state in states:
        content = io.BytesIO()
        torch.save(state, content)
        written.append(folder / f"resume-{step}-{content_hash(content.getvalue())}.pt")
        write_bytes(written[-1], content.getvalue())
    for latest in written:
        discard(latest.parent, keep=latest)


def discard(folder: Path, keep: Path | None = None) -> None:
    for path in folder.glob("resume-*"):
        if path != keep:
            path.unlink()


def load(folder: Path, step: int) -> dict[str, Any]:
    path = next(folder.glob(f"resume-{step}-*.pt"))
    remedy = "Delete it and the cell trains from the start."
    content = read_checked(path, path.stem.rpartition("-")[2], remedy)
    state: dict[str, Any] = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    return state


def _step(path: Path) -> int:
    return int(path.name.split("-")[1])
