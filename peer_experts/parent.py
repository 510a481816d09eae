"""The parent: a pretrained model tuned on the four skills, with conversations replayed."""

import pandas as pd
import safetensors.torch
from lightning import LightningModule
from torch import Tensor, nn

from common.fit import Batch, Fit
from common.study import WEIGHTS, Dataset, Run, Workspace
from peer_experts.layout import Layout
from peer_experts.low_rank import applied, initial_update
from peer_experts.part import Part, Tensors
from peer_experts.pretrained import DTYPES, bound
from peer_experts.recipe import SKILLS, ParentRecipe
from peer_experts.shelf import Shelf, drawn


def fit(recipe: ParentRecipe, data: Dataset, workspace: Workspace) -> Fit:
    tuning, base = recipe.tuning, bound(recipe.tuning.model, workspace)
    shelf = Shelf(base.chat, {kind: data.read(kind) for kind in ("skills", "conversations")})
    tensors = base.tensors(DTYPES[recipe.trainer.precision], workspace.device)
    update = initial_update(tensors, tuning.rank, recipe.seed)
    sets = (recipe.trainer.batch_size - tuning.conversations) // SKILLS
    quotas = {"skills": sets, "conversations": tuning.conversations}
    return shelf.fit(Parent(Part(base.config, tensors), update, shelf), quotas, recipe.seed)


def stored_update(run: Run) -> dict[str, Tensor]:
    return _dotted(safetensors.torch.load(run.content(WEIGHTS)))


class Parent(LightningModule):
    """Its parameters, and so its stored weights, are the update alone."""

    def __init__(self, base: Part, update: Tensors, shelf: Shelf) -> None:
        super().__init__()
        self.frozen, self.shelf = (base,), shelf  # in a tuple, it is no submodule
        for name, tensor in update.items():
            self.register_parameter(name.replace(".", "/"), nn.Parameter(tensor))

    def training_step(self, batch: Batch) -> Tensor:
        layout = Layout([self.shelf.documents[number] for number in drawn(batch)])
        (base,) = self.frozen
        with applied(base, _dotted(dict(self.named_parameters()))):
            logits = base.logits(base(base.embed(layout.tokens), layout.growth))
        return layout.means(layout.losses(logits.float().log_softmax(1))).mean()

    def predictions(self, workspace: Workspace) -> pd.DataFrame:
        """None: the prepared record holds the parent's answers, as it is served."""
        return pd.DataFrame(columns=["split", "example"])


def _dotted(tensors: Tensors) -> dict[str, Tensor]:
    return {name.replace("/", "."): tensor for name, tensor in tensors.items()}
