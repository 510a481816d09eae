"""The expert: trained copies of the parent's last two layers, which replace them on its route."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors.torch
import torch
from lightning import LightningModule
from torch import Tensor

from common.fit import Batch, Fit, MemberCallback, keep_freed_memory
from common.study import WEIGHTS, Dataset, Run, Workspace
from peer_experts.forest import batches
from peer_experts.frozen import NODES, FrozenStates
from peer_experts.layout import Layout
from peer_experts.low_rank import merged
from peer_experts.parent import stored_update
from peer_experts.part import EXPERT_LAYERS, Part, layer_of
from peer_experts.pretrained import DTYPES, bound
from peer_experts.recipe import ExpertRecipe
from peer_experts.shelf import Shelf, drawn

REPLAYS = ("skills", "conversations")


def fit(recipe: ExpertRecipe, data: Dataset, workspace: Workspace) -> Fit:
    own, base = recipe.expert, bound(recipe.tuning.model, workspace)
    quotas = quotas_of(recipe)
    tables = {kind: data.read(kind) for kind, quota in quotas.items() if quota}
    shelf = Shelf(base.chat, tables)
    tensors = base.tensors(DTYPES[recipe.trainer.precision], workspace.device)
    parent = Part(base.config, merged(tensors, stored_update(workspace.ancestor("parent"))))
    workspace.run.log(f"running the frozen layers on {len(shelf.documents):,} documents")
    model = Expert(parent, shelf, workspace.run.work, own.divergence, own.margin)
    facts = tables["questions"].query("trained_wording")["example"].tolist()
    return shelf.fit(model, quotas, recipe.seed, [Recall(facts)])


def quotas_of(recipe: ExpertRecipe) -> dict[str, int]:
    """What each batch holds of each kind of document."""
    mix = recipe.expert.mix
    return {
        "questions": recipe.trainer.batch_size - mix.documents,
        "narratives": mix.narratives,
        "skills": mix.skill_sets,
        "conversations": mix.conversations,
    }


def stored_layers(run: Run) -> dict[str, Tensor]:
    weights = safetensors.torch.load(run.content(WEIGHTS))
    return {name.removeprefix("tail."): tensor for name, tensor in weights.items()}


class Expert(LightningModule):
    """Its weights are kept in fp32, and run at the parent's precision as they will be served."""

    def __init__(
        self, parent: Part, shelf: Shelf, folder: Path, divergence: float = 0, margin: float = 0
    ) -> None:
        super().__init__()
        keep_freed_memory(of_any_size=True)
        self.shelf, self.divergence, self.margin = shelf, divergence, margin
        self.frozen = FrozenStates(parent, shelf.documents, folder / "frozen.safetensors")
        first, tensors = parent.config.num_hidden_layers - EXPERT_LAYERS, parent.state_dict()
        ends = {name: t for name, t in tensors.items() if layer_of(name) is None}
        last = {n: t.float().clone() for n, t in tensors.items() if (layer_of(n) or 0) >= first}
        self.logits = Part(parent.config, ends).logits
        self.tail = Part(parent.config, last).requires_grad_()
        # The layers are still the parent's, so these are its states before each answer token.
        self.parents: dict[int, Tensor] = {}
        replays = [number for kind in REPLAYS for number in shelf.numbers.get(kind, ())]
        for numbers, layout, states in self._in_batches(replays):
            self.parents |= zip(numbers, states[layout.read].split(layout.lengths), strict=True)

    def forward(self, numbers: Sequence[int]) -> tuple[Layout, Tensor]:
        """The last states [wanted, width] of the documents `numbers`."""
        layout = Layout([self.shelf.documents[number] for number in numbers])
        states = self.frozen.of(numbers, layout)
        weights = {name: p.to(states.dtype) for name, p in self.tail.named_parameters()}
        return layout, torch.func.functional_call(self.tail, weights, (states, layout.growth))

    def training_step(self, batch: Batch) -> Tensor:
        """The mean over documents of each one's mean over its answer tokens."""
        numbers = sorted(drawn(batch), key=self.parents.__contains__)  # replays last
        layout, states = self(numbers)
        scores = self.logits(states).float().log_softmax(1)
        losses = layout.losses(scores)
        if replayed := [self.parents[number] for number in numbers if number in self.parents]:
            theirs = self.logits(torch.cat(replayed)).float().log_softmax(1)
            ours = scores.index_select(0, layout.read[-len(theirs) :].to(scores.device))
            penalties = self._penalties(ours, theirs)
            losses = losses + torch.nn.functional.pad(penalties, (len(losses) - len(theirs), 0))
        return layout.means(losses).mean()

    def _penalties(self, ours: Tensor, theirs: Tensor) -> Tensor:
        """From the log-probabilities [answer token, token] of the expert and of the parent."""
        (leading, chosen), rivals = theirs.topk(2), ours.detach().topk(2).indices
        rival = torch.where(rivals[:, 0] == chosen[:, 0], rivals[:, 1], rivals[:, 0])
        own = ours.gather(1, torch.stack([chosen[:, 0], rival], dim=1))
        hinge = (self.margin * (leading[:, 0] - leading[:, 1]) - (own[:, 0] - own[:, 1])).relu()
        return self.divergence * (theirs.exp() * (theirs - ours)).sum(1) + hinge

    def answers(self, numbers: Sequence[int]) -> dict[int, bool]:
        right: dict[int, bool] = {}
        for own, layout, states in self._in_batches(numbers):
            right |= zip(own, layout.answered(self.logits(states)), strict=True)
        return right

    def _in_batches(self, numbers: Sequence[int]) -> Iterator[tuple[list[int], Layout, Tensor]]:
        for indices in batches([self.shelf.documents[n].inputs for n in numbers], NODES, NODES):
            own = [numbers[index] for index in indices]
            with torch.no_grad():
                layout, states = self(own)
            yield own, layout, states

    def predictions(self, workspace: Workspace) -> pd.DataFrame:
        """None, since `Recall` has the score. The run keeps the optimiser's last state."""
        state = self.trainer.optimizers[0].state
        moments = {
            f"{moment}/{name}": value
            for name, parameter in self.named_parameters()
            for moment, value in state[parameter].items()
            if moment != "step"
        }
        workspace.keep("optimiser.safetensors", lambda p: safetensors.torch.save_file(moments, p))
        return pd.DataFrame(columns=["split", "example"])


class Recall(MemberCallback):
    """The share of the facts that come back in the trained wording."""

    def __init__(self, numbers: Sequence[int]) -> None:
        self.numbers = numbers

    def validate(self, step: int, model: Any) -> dict[str, float]:
        return {"score/facts": sum(model.answers(self.numbers).values()) / len(self.numbers)}
