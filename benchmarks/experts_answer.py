"""64 exposed questions through the four owners of a graph of the published size.

Time does not depend on what the weights have learned, so the parent and the expert are untrained.
Neither side's time includes loading.
"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from benchmarks.plain_experts import PlainGraph
from benchmarks.steps import CPU, HAS_BF16
from benchmarks.timing import Result, seconds, side_by_side
from common.experiment.library import experiment
from common.training.process import prepare_process
from peer_experts.data.people import FIELDS
from peer_experts.data.questions import question_splits
from peer_experts.llama.layers import EXPERT_LAYERS, layer_of
from peer_experts.llama.pretrained import Pretrained
from peer_experts.owners import Owners
from peer_experts.recipe import GraphRecipe
from peer_experts.serving.directory import Directory
from peer_experts.serving.graph import GraphWeights, write_graph

ANSWER_TOKENS = 9  # as long as a trained expert's answer
BATCH = 32  # the baseline's
SAMPLED = 32  # the one-at-a-time baseline runs one question in so many, and is scaled up


def measure() -> Iterator[Result]:
    paper = experiment("experiment=peer_experts/paper", "data.seed=1", "data.development.people=8")
    recipe, threads = paper.cells[-1].recipe, paper.experiments()[0].options.launch.cores
    assert isinstance(recipe, GraphRecipe)
    prepare_process(threads, CPU)
    questions = question_splits(recipe.dataset())["development"]["question"].tolist()
    directory = Directory(
        name=recipe.directory.name,
        fields=FIELDS,
        reading=recipe.graph.reading,
        setting="original/repeated",
        answer_tokens=ANSWER_TOKENS,
    )
    weights = _untrained(Pretrained(recipe.graph.interpreter))
    with tempfile.TemporaryDirectory() as folder:
        write_graph(Path(folder), weights, directory, {})

        def ours() -> float:  # Each side is loaded anew, since memory may not hold both.
            with Owners(Path(folder), threads=threads) as owners:
                return seconds(lambda: owners.answer(questions))

        def plain(asked: Sequence[str], batch: int, cache: bool) -> float:
            graph = PlainGraph(weights, directory)
            return seconds(lambda: graph.answer(asked, batch, cache)) * len(questions) / len(asked)

        yield side_by_side("experts_answer_batched", ours, lambda: plain(questions, BATCH, True))
        yield side_by_side("experts_answer", ours, lambda: plain(questions[::SAMPLED], 1, False))


def _untrained(model: Pretrained) -> GraphWeights:
    dtype = torch.bfloat16 if HAS_BF16 else torch.float32
    first = model.config.num_hidden_layers - EXPERT_LAYERS
    last = {name: t for name, t in model.tensors(dtype).items() if (layer_of(name) or 0) >= first}
    return GraphWeights.of(model, model, {}, last, dtype, one_base=False)
