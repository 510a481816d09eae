"""The 1,024 updates of `peer_experts/paper`'s expert, and the caching that comes before them.

Whole, the baseline would take hours. So both sides run the first few updates and are scaled up, and
caching is timed on those updates' documents and scaled by the tokens that it runs.
"""

import copy
import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from lightning import LightningModule
from torch import nn

from benchmarks.plain_expert_training import PlainExpert
from benchmarks.plain_experts import whole_model
from benchmarks.steps import CPU, HAS_BF16, peak_rate, step_flops, step_seconds
from benchmarks.timing import Result, Work, seconds, side_by_side
from common.experiment.library import experiment
from common.settings import TrainerSettings
from common.training.batches import PackBatches
from common.training.fit import Fit
from common.training.process import prepare_process
from peer_experts.expert import quotas_of
from peer_experts.fitting.corpus import Corpus, document_indices
from peer_experts.fitting.expert import ExpertModule
from peer_experts.fitting.frozen_states import PASS_NODES
from peer_experts.generate import generate
from peer_experts.llama.chat import Document
from peer_experts.llama.document_tree import DocumentTree
from peer_experts.llama.layers import EXPERT_LAYERS, LlamaLayers, layer_of
from peer_experts.llama.prefix_tree import batches
from peer_experts.llama.pretrained import DTYPES, Pretrained
from peer_experts.recipe import ExpertRecipe

WARM_UP, UPDATES = 1, 2


def measure() -> Iterator[Result]:
    precision = "bf16-mixed" if HAS_BF16 else "32-true"
    paper = experiment("experiment=peer_experts/paper", f"trainer.precision={precision}")
    (recipe,) = (cell.recipe for cell in paper.cells if isinstance(cell.recipe, ExpertRecipe))
    prepare_process(paper.experiments()[0].options.launch.cores, CPU)
    base, expert_settings, settings = Pretrained(recipe.tuning.model), recipe.expert, recipe.trainer
    corpus = Corpus(base.chat, {kind: s.rows for kind, s in generate(recipe.data).splits.items()})
    tensors = base.tensors(DTYPES[precision])
    parent = LlamaLayers(base.config, tensors)
    order = corpus.fit(LightningModule(), quotas_of(recipe), recipe.seed)
    gathered = PackBatches([order], CPU)
    updates = [document_indices(gathered.of_member(0, n)) for n in range(WARM_UP + UPDATES)]

    # Every document that these updates do not draw gives way to one that they do.
    sample, needed = copy.copy(corpus), {index for indices in updates for index in indices}
    sample.documents = [
        corpus.documents[n if n in needed else min(needed)] for n in range(len(corpus.documents))
    ]
    nodes, depth = _nodes(corpus.documents), base.config.num_hidden_layers - EXPERT_LAYERS
    weights = expert_settings.divergence, expert_settings.margin

    def our_fit() -> Fit:
        with tempfile.TemporaryDirectory() as folder:
            expert = ExpertModule(parent, sample, Path(folder), *weights)
        return Fit(expert, order.rows, order.sampler)

    def ours() -> float:
        started = time.perf_counter()
        fit = our_fit()
        caching = (time.perf_counter() - started) * nodes / _nodes(sample.documents)
        return caching + settings.max_steps * step_seconds(fit, settings, WARM_UP, UPDATES)

    def baseline() -> float:
        plain = PlainExpert(whole_model(base.config, tensors), corpus, *weights)
        return settings.max_steps * _plain_update_seconds(plain, updates, settings)

    frozen = sum(t.numel() for name, t in tensors.items() if layer_of(name) in range(depth))
    update = step_flops(our_fit(), range(WARM_UP, len(updates)))
    work = Work(2 * frozen * nodes + settings.max_steps * update, peak_rate(precision))
    yield side_by_side("experts_train", ours, baseline, work=work)


def _nodes(documents: Sequence[Document]) -> int:
    passes = batches([document.inputs for document in documents], PASS_NODES, PASS_NODES)
    return sum(len(DocumentTree([documents[n] for n in indices]).tokens) for indices in passes)


def _plain_update_seconds(
    plain: PlainExpert, updates: Sequence[list[int]], settings: TrainerSettings
) -> float:
    optimizer = torch.optim.AdamW(plain.trained, settings.lr, settings.betas, fused=True)

    def update(indices: list[int]) -> None:
        optimizer.zero_grad()
        torch.autograd.backward(plain.loss(indices))
        nn.utils.clip_grad_norm_(plain.trained, settings.clip or math.inf)
        optimizer.step()

    update(updates[0][:2])
    return seconds(lambda: [*map(update, updates[WARM_UP:])]) / UPDATES
