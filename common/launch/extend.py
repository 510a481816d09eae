"""Going on from a finished run to a larger `trainer.max_steps`.

The result must be that of having run so long at once. A run's last step is special, since it is
validated and ends the epoch, so the checkpoint that a run keeps is from the step before. It keeps
one only if nothing in its training depends on how long it is.
"""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import torch
from lightning.pytorch.callbacks import Checkpoint

from common.code.reach import Code, code_at, code_of
from common.code.sources import is_library
from common.code.syntax import ANY
from common.errors import WithheldError
from common.experiment.cell import Cell
from common.experiment.identity import class_name
from common.files import digest, read_note, write_bytes
from common.input_file import by_content
from common.store.runs import SNAPSHOTS, STATE, WEIGHTS, Run
from common.training import checkpoints
from common.training.member import Member
from common.training.signatures import parameter_names

# The attributes of a recipe or of a Trainer that tell the length of a run.
_LENGTH = {
    "max_steps",
    "estimated_stepping_batches",
    "num_training_batches",
    "is_last_batch",
    "max_batches",
}
_SAMPLER_LENGTH = {"train_dataloader"}  # all of a sampler's batches are one epoch
_KNOWN_LIBRARIES = {"torch", "lightning", "builtins", "abc", "typing"}
_KEPT = "last"  # `last-<step>-<hash>.pt` is the checkpoint `resume-<step>-<hash>.pt`


def why_not_extendable(cell: Cell, member: Member) -> str | None:
    return next(_reasons(cell, member), None)


def _reasons(cell: Cell, member: Member) -> Iterator[str]:
    if cell.recipe.trainer.final_lr is not None:
        yield "its rate falls to trainer.final_lr at the last step"
    # What a recipe and its `trainer` are known by: their classes, or else their usual names.
    whole_recipe = {kind.__name__ for kind in type(cell.recipe).__mro__}
    whole_recipe |= {"TrainerSettings", "recipe", "trainer", ANY}
    length = _LENGTH | (set() if member.fit.loaders else _SAMPLER_LENGTH)
    if "workspace" in parameter_names(cell.study.train.load()):
        length |= {"steps"}
    if any(kind.__private_attributes__ for kind in type(cell.recipe).nested_classes()):
        yield "its recipe has private attributes, which may be computed from trainer.max_steps"
    for code in _training_code(cell):
        if names := length & code.attributes:
            yield f"its code reads `{min(names)}`"
        if code.dumped & whole_recipe:
            yield "its code reads all of the trainer's settings at once"
    for component in (member.fit.model, *member.fit.callbacks):
        if isinstance(component, Checkpoint):
            yield f"its {type(component).__name__} has files in the shorter run's folder"
        for kind in type(component).__mro__:
            file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
            if is_library(file) and kind.__module__.partition(".")[0] not in _KNOWN_LIBRARIES:
                yield f"{kind.__name__} is a library's, and may depend on the run's length"


def _training_code(cell: Cell) -> Iterator[Code]:
    """Yield the study's own training code, with all that it has loaded by name."""
    yield code_of((cell.study.train.target, class_name(type(cell.recipe)), *cell.targets))
    revisions = cell.identities.revisions
    for load in revisions.record(cell.weights_version.revision).get("loaded", ()):
        if load["kind"] == "name":
            yield code_of((load["path"],))
        elif load["kind"] == "module":
            yield code_at(revisions.home / load["path"])


def set_checkpoint_aside(run: Run, before: int) -> None:
    """Save the newest checkpoint before that step from being replaced by the last step's."""
    steps = [step for step in checkpoints.saved_steps(run.work) if 0 < step < before]
    for path in run.work.glob(f"resume-{max(steps)}-*.pt") if steps else ():
        discard_checkpoint(run)
        write_bytes(run.work / path.name.replace("resume", _KEPT), path.read_bytes())


def discard_checkpoint(run: Run) -> None:
    for path in run.work.glob(f"{_KEPT}-*.pt"):
        path.unlink()


def store_checkpoint(run: Run) -> str | None:
    """Store the kept checkpoint in the run's folder, and return its name, which holds its hash."""
    for path in run.work.glob(f"{_KEPT}-*.pt"):
        run.store(path.name, path.read_bytes())
        return path.name
    return None


def start_from_shorter_run(cell: Cell, device: torch.device) -> None:
    """If the cell has not started, give it the checkpoint of the longest run that it can extend."""
    run = cell.run
    if run.note("attempt") or checkpoints.saved_steps(run.work) != {0}:
        return
    for shorter in sorted(_shorter_runs(cell), key=_max_steps, reverse=True):
        try:
            step = _copy_checkpoint(shorter, cell, device)
        except WithheldError as reason:
            run.log(f"not going on from {shorter.name}, since {reason}")
            run.write_note("shorter", {"run": shorter.name, "step": 0, "reason": str(reason)})
            continue
        run.log(f"going on from step {step} of {shorter.name}")
        run.write_note("shorter", {"run": shorter.name, "step": step, "reason": None})
        if not checkpoints.is_packed(run.work):  # so that it is put into no pack
            run.begin([cell.name], cell.origin(), shorter.manifest["not_packed"])
        return


def _shorter_runs(cell: Cell) -> Iterator[Run]:
    """Finished runs with this cell's code, data and recipe, but fewer steps."""
    index, data = _index(cell), str(cell.data_folder.relative_to(cell.root))
    for name in dict.fromkeys(index.read_text().split()) if index.exists() else ():
        for path in (cell.identities.runs / name).glob(f"{cell.run.weights_code}_*/manifest.json"):
            manifest, run = read_note(path), Run(path.parent)
            if (
                manifest
                and manifest["data"]["folder"] == data
                and _max_steps(run) < cell.recipe.trainer.max_steps
            ):
                yield run


def note_length(cell: Cell) -> None:
    """List a run that is about to finish, so that a longer one finds it without a search."""
    _index(cell).parent.mkdir(parents=True, exist_ok=True)
    with _index(cell).open("a") as file:
        file.write(f"\n{cell.name}")


def _index(cell: Cell) -> Path:
    """The file that names the runs whose recipes differ from the cell's only in their length."""
    any_length = {**cell.config, "trainer": cell.config["trainer"] | {"max_steps": None}}
    return cell.root / "lengths" / cell.study.name / digest(by_content(any_length))[:24]


def _max_steps(run: Run) -> int:
    return int(run.manifest["config"]["trainer"]["max_steps"])


def _copy_checkpoint(shorter: Run, cell: Cell, device: torch.device) -> int:
    """Copy the checkpoint and the snapshots up to it. Return its step, or raise why not."""
    manifest, run = shorter.manifest, cell.run
    if not manifest["checkpoint"]:
        raise WithheldError(manifest["not_extendable"] or "the shorter run kept no checkpoint")
    if (manifest["device"] == "cpu") != (device.type == "cpu"):
        raise WithheldError("the shorter run was on another kind of device")
    if shorter.precision != cell.recipe_as_run.trainer.precision:
        raise WithheldError("the shorter run had another precision")
    path = Path(shorter.folder, manifest["checkpoint"])
    if not os.path.exists(path):
        raise WithheldError("the shorter run's checkpoint has been deleted")
    step, content = checkpoints.read(path, "It is not used.")
    for snapshot in (at for at in shorter.snapshots if at <= step):
        for name in (f"{SNAPSHOTS}/{snapshot}/{file}" for file in (WEIGHTS, STATE)):
            if name in manifest["files"]:
                write_bytes(run.work / name, shorter.content(name))
    write_bytes(run.work / path.name.replace(_KEPT, "resume"), content)
    return step
