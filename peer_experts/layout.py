"""Documents laid out in one forest, to be scored on their answers."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from peer_experts.chat import Document
from peer_experts.forest import ROOT, Forest


class Layout:
    """Answer tokens are counted through all the documents, in order."""

    def __init__(self, documents: Sequence[Document]) -> None:
        forest = Forest()
        self.paths = [forest.extend(ROOT, document.inputs) for document in documents]
        self.lengths = [len(document.answer) for document in documents]
        before = [path[-length:] for path, length in zip(self.paths, self.lengths, strict=True)]
        wanted, read = np.unique(np.concatenate(before), return_inverse=True)
        self.tokens, (self.growth,) = forest.tokens, forest.grow(wanted)
        self.read = torch.tensor(read)  # [answer token]: the wanted node that predicts it
        self.targets = torch.tensor([token for document in documents for token in document.answer])

    def losses(self, scores: Tensor) -> Tensor:
        """Each answer token's loss, from the log-probabilities [wanted, token]."""
        return -scores[self.read.to(scores.device), self.targets.to(scores.device)]

    def means(self, values: Tensor) -> Tensor:
        """Each document's mean of `values` [answer token]."""
        return torch.stack([own.mean() for own in values.split(self.lengths)])

    def answered(self, logits: Tensor) -> list[bool]:
        """Whether greedy decoding gives each answer: it does if each token is the likeliest."""
        right = logits.argmax(1).cpu()[self.read] == self.targets
        return [bool(own.all()) for own in right.split(self.lengths)]
