"""Resume checkpoints. Each member has its own file, so a pack can be split before it resumes.

A member's older checkpoint is removed only when the whole pack has saved a newer one. So whenever
the process is killed, there is a step that all members can resume from.
"""

import io
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Sequence
from pathlib import Path, PosixPath
from typing import Any

import numpy as np
import torch

from common.errors import WithheldError
from common.files import content_hash, read_checked, write_bytes

# Loading runs no code, so a checkpoint may hold only these beside plain types and tensors.
_SAFE_GLOBALS: list[Any] = [
    *(dict, list, set, int, float, range, OrderedDict, Counter, defaultdict, deque, PosixPath),
    *(np.ndarray, np.dtype, np.zeros(0).__reduce__()[0], np.float64(0).__reduce__()[0]),
    *{type(np.dtype(code)) for code in np.typecodes["AllInteger"] + np.typecodes["AllFloat"] + "?"},
]
MAX_GPUS = 64  # in one machine


def saved_steps(folder: Path) -> set[int]:
    """Return the steps that a cell can resume from, which is step 0 if it has no checkpoint."""
    return {_step_of(path) for path in folder.glob("resume-*")} or {0}


def group_by_resume_step(folders: Sequence[Path]) -> list[tuple[int, list[int]]]:
    """Split members into groups that can resume together, as pairs of a step and member indices.

    The step that the most members have saved is taken first, and the latest step wins a tie.
    """
    ungrouped = {index: saved_steps(folder) for index, folder in enumerate(folders)}
    groups = []
    while ungrouped:
        counts = Counter(step for steps in ungrouped.values() for step in steps)
        step = max(counts, key=lambda candidate: (counts[candidate], candidate))
        groups.append((step, [index for index, steps in ungrouped.items() if step in steps]))
        ungrouped = {index: steps for index, steps in ungrouped.items() if step not in steps}
    return groups


def is_packed(folder: Path) -> bool:
    """Whether a pack wrote the checkpoints in `folder`. Only a pack can resume from those."""
    return any(folder.glob("resume-*.packed.pt"))


def mark_start(folder: Path) -> None:
    """Write an empty marker that keeps step 0 available until the whole pack has a later step."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "resume-0").touch()


def save(step: int, states: Iterable[tuple[Path, dict[str, Any]]], packed: bool) -> None:
    """Write each state into its member's folder, and only then delete the older checkpoints."""
    written, suffix = [], ".packed.pt" if packed else ".pt"
    for folder, state in states:
        content = serialise(state)
        written.append(folder / f"resume-{step}-{content_hash(content)}{suffix}")
        write_bytes(written[-1], content)
    for latest in written:
        discard(latest.parent, keep=latest)


def check_loadable(state: object, owner: str) -> None:
    """Raise an error now if `state` could be saved but not safely loaded again."""
    with torch.serialization.safe_globals(_SAFE_GLOBALS), torch.serialization.skip_data():
        unsafe = torch.serialization.get_unsafe_globals_in_checkpoint(io.BytesIO(serialise(state)))
    if unsafe:
        raise WithheldError(
            f"The checkpoint of {owner} holds a {unsafe[0]}, so it could not be resumed safely. "
            "Save only numbers, text, tensors, arrays, and lists and dicts of those."
        )


def serialise(state: object) -> bytes:
    content = io.BytesIO()
    torch.save(state, content)
    return content.getvalue()


def deserialise(content: bytes, device: torch.device) -> dict[str, Any]:
    """Load a state without running code. Tensors that were on any GPU are moved to `device`."""
    locations = {f"cuda:{index}": str(device) for index in range(MAX_GPUS)}
    with torch.serialization.safe_globals(_SAFE_GLOBALS):
        return torch.load(io.BytesIO(content), map_location=locations, weights_only=True)


def discard(folder: Path, keep: Path | None = None) -> None:
    for path in folder.glob("resume-*"):
        if path != keep:
            path.unlink()


def load(folder: Path, step: int, device: torch.device) -> dict[str, Any]:
    path = next(folder.glob(f"resume-{step}-*.pt"))
    return deserialise(read(path, "Delete it and the cell trains from the start.")[1], device)


def read(path: Path, remedy: str) -> tuple[int, bytes]:
    """Return a checkpoint's step and its content, checked against the hash in its name."""
    return _step_of(path), read_checked(path, path.name.split("-")[2].partition(".")[0], remedy)


def _step_of(path: Path) -> int:
    return int(path.name.split("-")[1])
