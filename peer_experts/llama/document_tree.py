"""A batch of documents in one prefix tree, with the losses on their answers."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from peer_experts.llama.chat import Document
from peer_experts.llama.prefix_tree import PrefixTree


class DocumentTree:
    """An axis named [answer token] runs through all the documents' answers, in order."""

    def __init__(self, documents: Sequence[Document], preamble: Sequence[int] = ()) -> None:
        tree = PrefixTree(preamble)
        self.paths = [tree.extend(tree.preamble, document.inputs) for document in documents]
        self.lengths = [len(document.answer) for document in documents]
        predicting = [path[-length:] for path, length in zip(self.paths, self.lengths, strict=True)]
        scored, logit_rows = np.unique(np.concatenate(predicting), return_inverse=True)
        self.tokens, (self.chunk,) = tree.tokens, tree.take_chunks(scored)
        # [answer token]: which of the scored nodes predicts each
        self.logit_rows = torch.tensor(logit_rows)
        self.targets = torch.tensor([token for document in documents for token in document.answer])

    def losses(self, log_probs: Tensor) -> Tensor:
        """Each answer token's loss, from the log-probabilities [scored node, vocabulary]."""
        return -log_probs[self.logit_rows.to(log_probs.device), self.targets.to(log_probs.device)]

    def means(self, values: Tensor) -> Tensor:
        """Each document's mean of `values` [answer token]."""
        return torch.stack([document.mean() for document in values.split(self.lengths)])

    def sums(self, values: Tensor) -> Tensor:
        """Each document's sum of `values` [answer token]."""
        return torch.stack([document.sum() for document in values.split(self.lengths)])

    def answered(self, logits: Tensor) -> list[bool]:
        """Whether greedy decoding gives each answer: it does if each token is the likeliest."""
        right = logits.argmax(1).cpu()[self.logit_rows] == self.targets
        return [bool(document.all()) for document in right.split(self.lengths)]
