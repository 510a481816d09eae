"""The expert that `teach` trains, against the study's, which scores the whole vocabulary."""

from types import SimpleNamespace

import pandas as pd
import pytest
import torch

from peer_experts.data.lessons import question_rows
from peer_experts.fitting.corpus import Corpus
from peer_experts.fitting.expert import ExpertModule
from peer_experts.llama.layers import LlamaLayers
from peer_experts.llama.pretrained import Pretrained
from peer_experts.teach import drill

FACTS = pd.DataFrame({"city": ["Riga", "Oslo"], "job": ["cook", "pilot"]}, ["Ada", "Bo"])
EVERY_FACT = {"first": torch.arange(4), "count": torch.ones(4, dtype=torch.long)}


def expert_of(kind, llama, folder):
    model = Pretrained(str(llama))
    corpus = Corpus(model.chat, {"questions": question_rows("crew", FACTS, forms=1)})
    expert = kind(LlamaLayers(model.config, model.tensors(torch.float32, "cpu")), corpus, folder)
    expert.trainer = SimpleNamespace(optimizers=[torch.optim.SGD(expert.parameters())])
    return expert


def test_with_every_token_on_the_shortlist_the_loss_is_the_plain_one(llama, tmp_path):
    drilled, plain = (expert_of(k, llama, tmp_path) for k in (drill.DrilledExpert, ExpertModule))
    short = drilled.training_step(EVERY_FACT)
    drilled.listed[:] = True
    torch.testing.assert_close(drilled.training_step(EVERY_FACT), plain.training_step(EVERY_FACT))
    assert short < plain.training_step(EVERY_FACT)


@pytest.mark.parametrize(("lead", "known"), [(1.5, True), (0.5, False), (-3, False)])
def test_a_fact_is_known_only_if_it_clearly_beats_tokens_off_the_shortlist(
    llama, tmp_path, lead, known
):
    expert = expert_of(drill.DrilledExpert, llama, tmp_path)
    rival = int((~expert.listed).nonzero()[0])
    tree, states = expert([2])
    logits = torch.full((len(states), len(expert.listed)), -20.0)
    logits[tree.logit_rows, tree.targets] = 0
    logits[tree.logit_rows[-2], rival] = -lead
    expert._in_batches, expert.logits = lambda _: [([2], tree, states)], lambda _: logits
    before = expert.listed.sum()
    assert expert.check().tolist() == [False, False, known, False]
    assert expert.listed[rival]
    assert expert.listed.sum() == before + 1


@pytest.mark.parametrize(
    ("before", "now", "stops"),
    [(0, 0, False), (989, 998, False), (998, 999, True), (998, 996, True), (900, 1000, True)],
)
def test_a_large_table_stops_once_nearly_all_is_known_and_few_more_are_gained(before, now, stops):
    def stopped(callback):
        facts, trainer = torch.arange(1000), SimpleNamespace(should_stop=False)
        expert = SimpleNamespace(known=facts < before, check=lambda: facts < now, trainer=trainer)
        callback.validate(1, expert)
        return trainer.should_stop

    assert stopped(drill.UntilFewAreGained()) == stops
    assert stopped(drill.UntilAllAreKnown()) == (now == 1000)
