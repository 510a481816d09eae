"""An expert's update with the whole frozen model run each time, in padded batches of one kind."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from peer_experts.chat import Document
from peer_experts.expert import REPLAYS
from peer_experts.part import EXPERT_LAYERS
from peer_experts.shelf import Shelf


class PlainExpert:
    """`parent` is a transformers model. The expert shares all but its last layers, in fp32."""

    def __init__(self, parent: Any, shelf: Shelf, divergence: float, margin: float) -> None:
        self.parent, self.shelf = parent.requires_grad_(False), shelf
        self.divergence, self.margin = divergence, margin
        self.model = copy.deepcopy(parent, {id(p): p for p in parent.parameters()})
        layers = self.model.model.layers
        for number in range(len(layers) - EXPERT_LAYERS, len(layers)):
            layers[number] = copy.deepcopy(layers[number]).float().requires_grad_()
        self.trained = [p for p in self.model.parameters() if p.requires_grad]

    def loss(self, numbers: Sequence[int]) -> Tensor:
        means = []
        for kind, own in self.shelf.numbers.items():
            if documents := [self.shelf.documents[n] for n in numbers if n in own]:
                losses = self._losses(documents, replayed=kind in REPLAYS)
                means += [part.mean() for part in losses.split([len(d.answer) for d in documents])]
        return torch.stack(means).mean()

    def _losses(self, documents: Sequence[Document], replayed: bool) -> Tensor:
        ours = _answer_scores(self.model, documents)
        targets = torch.tensor([token for document in documents for token in document.answer])
        losses = nn.functional.nll_loss(ours, targets, reduction="none")
        if not replayed:
            return losses
        theirs = _answer_scores(self.parent, documents)
        best = nn.functional.one_hot(theirs.argmax(1), theirs.shape[1]).bool()
        own, parents = (s[best] - s.masked_fill(best, -torch.inf).amax(1) for s in (ours, theirs))
        divergence = nn.functional.kl_div(ours, theirs, reduction="none", log_target=True).sum(1)
        return losses + self.divergence * divergence + (self.margin * parents - own).relu()


def _answer_scores(model: Any, documents: Sequence[Document]) -> Tensor:
    """Log-probabilities [answer token, token]. Nothing reads the padding after a text."""
    tokens = nn.utils.rnn.pad_sequence([torch.tensor(d.inputs) for d in documents], True)
    with torch.autocast("cpu", enabled=model.dtype == torch.bfloat16):
        states = model.model(tokens, use_cache=False).last_hidden_state
        read = [
            row[len(d.prompt) - 1 : len(d.inputs)] for row, d in zip(states, documents, strict=True)
        ]
        logits: Tensor = model.lm_head(torch.cat(read))
    return logits.float().log_softmax(1)
