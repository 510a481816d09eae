"""The `fit` of the comparison's cells. They train nothing: `predict` does their work."""

import time
from dataclasses import asdict

import pandas as pd

from common.fit import NoTraining
from common.study import Dataset, Workspace
from peer_experts.comparison.recipe import ComparisonRecipe
from peer_experts.data.lessons import trained_wording
from peer_experts.data.people import FIELDS
from peer_experts.fitting.expert import stored_layers
from peer_experts.fitting.parent import stored_update
from peer_experts.llama.pretrained import DTYPES, recorded_model
from peer_experts.protocol.baselines import baseline
from peer_experts.protocol.preparation import ANSWER_TOKENS, directory_of
from peer_experts.serving.answering import Answerer
from peer_experts.serving.graph import GraphWeights
from peer_experts.serving.interpreter import Interpreter
from peer_experts.serving.shard import Route


def fit(recipe: ComparisonRecipe, data: Dataset, workspace: Workspace) -> NoTraining:
    return NoTraining(expert_answers if recipe.method == "expert" else readings)


def readings(recipe: ComparisonRecipe, data: Dataset, workspace: Workspace) -> pd.DataFrame:
    """Each question's name and field, and what the expert would then be asked."""
    rows, is_baseline = data.read("development"), recipe.method != "interpreter"
    directory = directory_of(recipe, data, recipe.graph.probed[0], recipe.roster or is_baseline)
    if is_baseline:
        read = baseline(recipe.method, recipe, directory, set(rows["wording"]), workspace)
    else:
        model = recorded_model(recipe.graph.interpreter, workspace)
        weights = GraphWeights.untuned(model, DTYPES[recipe.trainer.precision])
        read = Interpreter(weights.unsharded(workspace.device), weights.chats, directory).interpret
    started = time.monotonic()
    answers = pd.DataFrame(map(asdict, read(rows["question"].tolist())))
    workspace.evidence["seconds"] = time.monotonic() - started
    columns = ["route", "interpretation", "name", "field", "fault", "asked"]
    return rows[["example"]].assign(split="development").join(answers[columns].add_prefix("read_"))


def expert_answers(recipe: ComparisonRecipe, data: Dataset, workspace: Workspace) -> pd.DataFrame:
    """The expert's reply to each question as it came, and to each likely rewriting of it.

    Those are the trained wording of every field, with the name as listed and in lower case.
    """
    rows, model = data.read("development"), recorded_model(recipe.tuning.model, workspace)
    parent, expert = workspace.ancestor("parent"), workspace.ancestor(recipe.expert_condition)
    dtype = DTYPES[recipe.trainer.precision]
    weights = GraphWeights.of(
        model, model, stored_update(parent), stored_layers(expert), dtype, True
    )
    directory = directory_of(recipe, data, "original/once")
    answerer = Answerer(weights.unsharded(workspace.device), weights.chats, directory)
    prompts = [
        [
            question,
            *(trained_wording(directory.name, n, f) for n in (name, name.lower()) for f in FIELDS),
        ]
        for question, name in zip(rows["question"], rows["name"], strict=True)
    ]
    replies = answerer.reply(Route.EXPERT, [p for some in prompts for p in some], ANSWER_TOKENS)
    texts = {reply.question: reply.text for reply in replies}
    return rows[["example"]].assign(
        split="development", prompts=prompts, replies=[[texts[p] for p in some] for some in prompts]
    )
