"""An expert's update with the whole frozen model run each time, in padded batches of one kind."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from peer_experts.fitting.corpus import Corpus
from peer_experts.fitting.expert import REPLAYED_KINDS
from peer_experts.llama.chat import Document
from peer_experts.llama.layers import EXPERT_LAYERS


class PlainExpert:
    """`parent` is a transformers model. The expert shares all but its last layers, in fp32."""

    def __init__(self, parent: Any, corpus: Corpus, divergence: float, margin: float) -> None:
        self.parent, self.corpus = parent.requires_grad_(False), corpus
        self.divergence, self.margin = divergence, margin
        self.model = copy.deepcopy(parent, {id(p): p for p in parent.parameters()})
        layers = self.model.model.layers
        for number in range(len(layers) - EXPERT_LAYERS, len(layers)):
            layers[number] = copy.deepcopy(layers[number]).float().requires_grad_()
        self.trained = [p for p in self.model.parameters() if p.requires_grad]

    def loss(self, indices: Sequence[int]) -> Tensor:
        means = []
        for kind, of_kind in self.corpus.indices.items():
            if documents := [self.corpus.documents[n] for n in indices if n in of_kind]:
                losses = self._losses(documents, replayed=kind in REPLAYED_KINDS)
                means += [
                    document.mean() for document in losses.split([len(d.answer) for d in documents])
                ]
        return torch.stack(means).mean()

    def _losses(self, documents: Sequence[Document], replayed: bool) -> Tensor:
        expert = _answer_log_probs(self.model, documents)
        targets = torch.tensor([token for document in documents for token in document.answer])
        losses = nn.functional.nll_loss(expert, targets, reduction="none")
        if not replayed:
            return losses
        parent = _answer_log_probs(self.parent, documents)
        best = nn.functional.one_hot(parent.argmax(1), parent.shape[1]).bool()
        expert_lead, parent_lead = (
            s[best] - s.masked_fill(best, -torch.inf).amax(1) for s in (expert, parent)
        )
        divergence = nn.functional.kl_div(expert, parent, reduction="none", log_target=True).sum(1)
        return (
            losses + self.divergence * divergence + (self.margin * parent_lead - expert_lead).relu()
        )


def _answer_log_probs(model: Any, documents: Sequence[Document]) -> Tensor:
    """Log-probabilities [answer token, token]. Nothing reads the padding after a text."""
    tokens = nn.utils.rnn.pad_sequence([torch.tensor(d.inputs) for d in documents], True)
    with torch.autocast("cpu", enabled=model.dtype == torch.bfloat16):
        states = model.model(tokens, use_cache=False).last_hidden_state
        read = [
            row[len(d.prompt) - 1 : len(d.inputs)] for row, d in zip(states, documents, strict=True)
        ]
        logits: Tensor = model.lm_head(torch.cat(read))
    return logits.float().log_softmax(1)
