"""Rebuilding a trained model: the study's `train` builds it, and stored files fill it."""

import tempfile
import warnings
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from common.errors import WithheldError, describe
from common.experiment.cell import Cell
from common.files import read_checked
from common.launch.model_state import ModelState
from common.launch.stages import call_train
from common.store.data import Dataset
from common.store.runs import STATE, WEIGHTS, Run
from common.store.workspace import Workspace
from common.training.member import Member
from common.training.randomness import random_state, set_random_state

# Lightning's hooks in which a module may add layers, such as a moving average of its weights.
_BUILDING_HOOKS = (("setup", "fit"), ("configure_model",), ("on_fit_start",), ("on_train_start",))


class CannotRestore(WithheldError):
    """Stored weights cannot be used outside the process that trained them."""


def fresh_model(
    cell: Cell, data: Dataset, workspace: Workspace, names: Collection[str]
) -> ModelState:
    """An untrained model with the layers that hold the weights of these `names`."""
    parent = workspace.ancestors[0] if workspace.ancestors else None
    member = call_train(cell, data, workspace, parent)
    if not isinstance(member, Member):
        raise WithheldError(f"{cell.label} has no model: its `train` returns NoTraining.")
    model = member.fit.model
    with member.use_random_state():
        for hook, *arguments in _BUILDING_HOOKS:
            if set(names) - model.state_dict().keys():
                # A hook may go on to use the Trainer. Loading then says if a layer is missing.
                with suppress(RuntimeError, AttributeError):
                    getattr(model, hook)(*arguments)
    return ModelState(cell, member)


def restore_or_explain(model: ModelState, weights: bytes, state: bytes | None) -> None:
    try:
        model.restore(weights, state)
    except (RuntimeError, LookupError) as error:
        raise CannotRestore(
            "The stored weights do not fit the model that `train` builds. Either its code has "
            "changed, or training changes its layers, as pruning does. "
            f"{' '.join(str(error).split())[:300] or describe(error)}"
        ) from None


def stored_model(cell: Cell, run: Run, step: int | None, device: str) -> Any:
    """Rebuild a run's model, without writing to the store or changing the caller's random state."""
    manifest, torch_device = run.manifest, torch.device(device)
    weights, state_file = run.content(run.file_at(step, WEIGHTS)), run.file_at(step, STATE)
    state_hash = manifest.get("state") if step is None else manifest["files"].get(state_file)
    state = read_checked(run.folder / state_file, state_hash, run.remedy) if state_hash else None
    data, random = Dataset(run.root / manifest["data"]["folder"]), random_state(torch_device)
    workspace = Workspace(run, run.lineage()[1:], device, cell.recipe.trainer.max_steps)
    try:
        with tempfile.TemporaryDirectory() as folder:
            names = safetensors.torch.load(weights).keys()
            model = fresh_model(cell.as_it_ran(run), data, workspace.scratch(Path(folder)), names)
            restore_or_explain(model, weights, state)
    finally:
        set_random_state(random, torch_device)
    if run.weights_code != cell.run.weights_code:
        warnings.warn(
            f"The run of {cell.label} is stale. Its weights are in the model that today's code "
            f"builds, which may compute otherwise than that of commit {manifest['commit']}.",
            stacklevel=3,
        )
    if lost := manifest.get("lost_state"):
        message = f"Training also changed {', '.join(lost)}, which could not be stored."
        warnings.warn(f"{message} The model has only its other trained state.", stacklevel=3)
    return model.member.fit.model
