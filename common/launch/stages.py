"""Calling a study's `train` and `predict`. This code is part of each run's hash."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd
import safetensors.torch
import torch
from torch import Tensor
from torch.nn.utils import parametrize

from common.errors import WithheldError
from common.experiment.cell import Cell
from common.store.data import Dataset
from common.store.runs import WEIGHTS, Run
from common.store.workspace import Workspace
from common.training.fit import Fit, NoTraining
from common.training.member import Member
from common.training.process import forking_loader_workers
from common.training.randomness import seed_everything
from common.training.signatures import parameter_names


def call_train(
    cell: Cell, data: Dataset, workspace: Workspace, parent: Run | None
) -> Member | NoTraining:
    train = cell.study.train.load()
    inputs = _workspace_for(train, workspace)
    if parent and (not inputs or "parent" in parameter_names(train)):
        inputs["parent"] = safetensors.torch.load(parent.content(WEIGHTS))
    seed_everything(cell.recipe.seed)
    fit = train(cell.recipe_as_run, data, **inputs)
    if isinstance(fit, NoTraining):
        return fit
    if not isinstance(fit, Fit):
        raise WithheldError(
            f"{cell.study.train.target} returned a {type(fit).__name__}. It must return a Fit: "
            "Fit(model, rows, sampler) or Fit.from_loaders(model, ...)."
        )
    return Member(fit, cell.recipe_as_run.trainer, torch.device(workspace.device), cell.run.work)


def conclude(member: Member) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Let the callbacks finish. Return their evidence and the weights that they leave."""
    with member.use_random_state():
        evidence = member.conclude()
    return evidence, weights_of(member)


def weights_of(member: Member) -> dict[str, Tensor]:
    return {
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in member.fit.model.state_dict().items()
    }


def load_weights(member: Member, weights: Mapping[str, Tensor]) -> None:
    """Load weights into an untrained model, removing any parametrization that training merged."""
    model = member.fit.model
    for prefix, layer in [*model.named_modules()]:
        for name in [*getattr(layer, "parametrizations", ())]:
            if f"{prefix}.{name}".lstrip(".") in weights:
                parametrize.remove_parametrizations(layer, name)
    model.load_state_dict(weights)
    model.to(member.device).eval()


def call_predict(
    cell: Cell, data: Dataset, trained: Member | NoTraining, workspace: Workspace
) -> pd.DataFrame:
    predict = cell.study.predict.load()
    inputs = _workspace_for(predict, workspace)
    with torch.no_grad(), forking_loader_workers():
        if isinstance(trained, NoTraining):
            return predict(cell.recipe_as_run, data, trained.predictor, **inputs)
        with trained.use_random_state():
            return predict(cell.recipe_as_run, data, trained.fit.model, **inputs)


def _workspace_for(stage: Callable[..., Any], workspace: Workspace) -> dict[str, Any]:
    return {"workspace": workspace} if "workspace" in parameter_names(stage) else {}
