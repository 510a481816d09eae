"""The expert that `teach` trains. It spends its updates on the facts that it has yet to learn.

The study's expert draws facts evenly, and scores each token against the whole vocabulary, which is
most of an update's work. This one scores it against a shortlist: the tokens of the table's answers,
and any that have come close to replacing one. Only a check on the whole vocabulary says that a
fact is known.
"""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from common.fit import Batch, MemberCallback
from peer_experts.fitting.corpus import Corpus
from peer_experts.fitting.expert import ExpertModule
from peer_experts.llama.layers import LlamaLayers

# A fact is known if each of its tokens leads every other by this many logits, so that rounding in
# another batch or precision cannot change the answer.
LEAD = 1.0
RIVALS = 4  # the likeliest tokens at each place, which a check may add to the shortlist
CLOSE = 6.0  # logits behind the right token, within which it does
REVISION = 0.05  # how often a sure fact is drawn, relative to one that is unknown
SLOWEST = 0.1  # the share of the learning rate that is left when every fact is sure
NEARLY_ALL, LEAST_GAIN = 0.99, 0.0025  # shares of the facts


class DrilledExpert(ExpertModule):
    def __init__(self, parent: LlamaLayers, corpus: Corpus, folder: Path, **options: Any) -> None:
        super().__init__(parent, corpus, folder, **options)
        self.listed = torch.zeros(parent.config.vocab_size, dtype=torch.bool)
        self.listed[[token for document in corpus.documents for token in document.answer]] = True
        # For each fact, one less the chance of its answer when that was last asked.
        self.doubt = torch.ones(len(corpus.documents))
        self.known = torch.zeros_like(self.doubt, dtype=torch.bool)  # at the last check

    def training_step(self, batch: Batch) -> Tensor:
        """Draw as many facts as `batch` holds, the doubtful ones more often, and return their loss.

        The learning rate falls with the doubt, since a large update makes it forget other facts.
        """
        size = min(len(batch["first"]), len(self.doubt))
        indices = torch.multinomial(self.doubt + REVISION, size).tolist()
        tree, states = self(indices)
        logits = self.logits(states, self.listed.nonzero()[:, 0])
        tree.targets = (self.listed.cumsum(0) - 1)[tree.targets]  # their places on the shortlist
        losses = tree.losses(logits.float().log_softmax(1))
        self._note(indices, tree.sums(losses.detach()))
        for group in self.trainer.optimizers[0].param_groups:  # the schedule resets each
            group["lr"] *= max(SLOWEST, math.sqrt(self.doubt.mean()))
        return tree.means(losses).mean()

    def check(self) -> Tensor:
        """Ask every fact on the whole vocabulary, and return which are known."""
        known = torch.zeros_like(self.known)
        for indices, tree, states in self._in_batches(range(len(known))):
            logits = self.logits(states).float()
            self._note(indices, tree.sums(tree.losses(logits.log_softmax(1))))
            scores, tokens = (top.cpu()[tree.logit_rows] for top in logits.topk(RIVALS))
            behind = -tree.losses(logits).cpu()[:, None] - scores  # [answer token, rival]
            self.listed[tokens[behind < CLOSE]] = True
            leads = ((tokens == tree.targets[:, None]) | (behind >= LEAD)).all(1)
            known[indices] = torch.stack([answer.all() for answer in leads.split(tree.lengths)])
        return known

    def _note(self, indices: list[int], losses: Tensor) -> None:
        self.doubt[indices] = 1 - (-losses.cpu()).exp().nan_to_num()


class UntilAllAreKnown(MemberCallback):
    """Logs the share of facts that are known, and ends training once all are."""

    def validate(self, step: int, model: Any) -> dict[str, float]:
        model.known = model.check()
        model.trainer.should_stop = bool(model.known.all())
        return {"score/facts": model.known.float().mean().item()}


class UntilFewAreGained(UntilAllAreKnown):
    """Also ends training once nearly all facts are known, and a check finds few more.

    In a large table each round of updates forgets a few facts, so the last ones can take hours.
    """

    def validate(self, step: int, model: Any) -> dict[str, float]:
        before = model.known.float().mean().item()
        scores = super().validate(step, model)
        now = scores["score/facts"]
        model.trainer.should_stop |= now >= NEARLY_ALL and now - before < LEAST_GAIN
        return scores
