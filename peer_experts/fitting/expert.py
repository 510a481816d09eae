"""The expert's LightningModule: trained copies of the parent's last two layers."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import safetensors.torch
import torch
from lightning import LightningModule
from torch import Tensor

from common.fit import Batch, MemberCallback, keep_freed_memory
from common.study import WEIGHTS, Run, Workspace
from peer_experts.fitting.corpus import Corpus, document_indices
from peer_experts.fitting.frozen_states import PASS_NODES, FrozenStates, OnRead
from peer_experts.llama.document_tree import DocumentTree
from peer_experts.llama.layers import EXPERT_LAYERS, LlamaLayers, layer_of
from peer_experts.llama.prefix_tree import batches

REPLAYED_KINDS = ("skills", "conversations")


def stored_layers(run: Run) -> dict[str, Tensor]:
    """The layers that an expert's run trained, under their names in the model."""
    weights = safetensors.torch.load(run.content(WEIGHTS))
    return {name.removeprefix("tail."): tensor for name, tensor in weights.items()}


class ExpertModule(LightningModule):
    """The weights are kept in fp32, and run at the parent's precision, as when they are served."""

    def __init__(
        self,
        parent: LlamaLayers,
        corpus: Corpus,
        folder: Path,
        divergence: float = 0,
        margin: float = 0,
        on_read: OnRead = lambda documents: None,
    ) -> None:
        super().__init__()
        keep_freed_memory(of_any_size=True)
        self.corpus, self.divergence, self.margin = corpus, divergence, margin
        # A run that starts over on another device may do so in another precision.
        states_file = folder / f"frozen-{parent.norm.weight.dtype}.safetensors"
        self.frozen = FrozenStates(parent, corpus.documents, states_file, on_read)
        first, tensors = parent.config.num_hidden_layers - EXPERT_LAYERS, parent.state_dict()
        ends = {name: t for name, t in tensors.items() if layer_of(name) is None}
        last = {n: t.float().clone() for n, t in tensors.items() if (layer_of(n) or 0) >= first}
        self.logits = LlamaLayers(parent.config, ends).logits
        self.tail = LlamaLayers(parent.config, last).requires_grad_()
        # The copied layers still equal the parent's, so running them now gives the parent's last
        # hidden states before each answer token of each replayed document.
        self.parent_states: dict[int, Tensor] = {}
        replays = [index for kind in REPLAYED_KINDS for index in corpus.indices.get(kind, ())]
        for indices, tree, states in self._in_batches(replays):
            by_document = states[tree.logit_rows].split(tree.lengths)
            self.parent_states |= zip(indices, by_document, strict=True)

    def forward(self, indices: Sequence[int]) -> tuple[DocumentTree, Tensor]:
        """The tree of the documents at `indices`, and its last states [scored node, width]."""
        tree = DocumentTree([self.corpus.documents[index] for index in indices])
        states = self.frozen.gather(indices, tree)
        weights = {name: p.to(states.dtype) for name, p in self.tail.named_parameters()}
        return tree, torch.func.functional_call(self.tail, weights, (states, tree.chunk))

    def training_step(self, batch: Batch) -> Tensor:
        """The loss, averaged over each document's answer tokens and then over documents."""
        # Replayed documents go last, so that their answer tokens are the last of the batch.
        indices = sorted(document_indices(batch), key=self.parent_states.__contains__)
        tree, states = self(indices)
        log_probs = self.logits(states).float().log_softmax(1)
        losses = tree.losses(log_probs)
        if replayed := [self.parent_states[i] for i in indices if i in self.parent_states]:
            parent_log_probs = self.logits(torch.cat(replayed)).float().log_softmax(1)
            rows = tree.logit_rows[-len(parent_log_probs) :].to(log_probs.device)
            penalties = self._penalties(log_probs.index_select(0, rows), parent_log_probs)
            losses = losses + torch.nn.functional.pad(penalties, (len(losses) - len(rows), 0))
        return tree.means(losses).mean()

    def _penalties(self, expert_log_probs: Tensor, parent_log_probs: Tensor) -> Tensor:
        """The KL and hinge terms that keep the expert close to the parent on replayed tokens.

        Both arguments are [answer token, vocabulary]. The hinge acts where the expert's lead for
        the parent's top token is less than `margin` times the parent's own lead.
        """
        parent_top, chosen = parent_log_probs.topk(2)
        rivals = expert_log_probs.detach().topk(2).indices
        rival = torch.where(rivals[:, 0] == chosen[:, 0], rivals[:, 1], rivals[:, 0])
        expert_pair = expert_log_probs.gather(1, torch.stack([chosen[:, 0], rival], dim=1))
        parent_lead = parent_top[:, 0] - parent_top[:, 1]
        hinge = (self.margin * parent_lead - (expert_pair[:, 0] - expert_pair[:, 1])).relu()
        kl = (parent_log_probs.exp() * (parent_log_probs - expert_log_probs)).sum(1)
        return self.divergence * kl + hinge

    def answered(self, indices: Sequence[int]) -> dict[int, bool]:
        """Whether greedy decoding gives each document's answer, by the document's index."""
        right: dict[int, bool] = {}
        for batch, tree, states in self._in_batches(indices):
            right |= zip(batch, tree.answered(self.logits(states)), strict=True)
        return right

    def _in_batches(
        self, indices: Sequence[int]
    ) -> Iterator[tuple[list[int], DocumentTree, Tensor]]:
        inputs = [self.corpus.documents[index].inputs for index in indices]
        for positions in batches(inputs, PASS_NODES, PASS_NODES):
            batch = [indices[position] for position in positions]
            with torch.no_grad():
                tree, states = self(batch)
            yield batch, tree, states

    def predictions(self, workspace: Workspace) -> pd.DataFrame:
        """Store the optimiser's last state. There are no rows, as `FactRecall` has the score."""
        state = self.trainer.optimizers[0].state
        moments = {
            f"{moment}/{name}": value
            for name, parameter in self.named_parameters()
            for moment, value in state[parameter].items()
            if moment != "step"
        }
        workspace.keep("optimiser.safetensors", lambda p: safetensors.torch.save_file(moments, p))
        return pd.DataFrame(columns=["split", "example"])


class FactRecall(MemberCallback):
    """Logs the fraction of facts that the expert answers rightly in the trained wording."""

    def __init__(self, indices: Sequence[int]) -> None:
        self.indices = indices

    def validate(self, step: int, model: Any) -> dict[str, float]:
        return {"score/facts": sum(model.answered(self.indices).values()) / len(self.indices)}
