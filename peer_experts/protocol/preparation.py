"""The two stages that run a graph in one process: the probe, and storing it with its record."""

from dataclasses import asdict
from typing import Any

import pandas as pd
import torch

from common.study import Dataset, WithheldError, Workspace, digest
from peer_experts.data.grading import right_answers, right_interpretations
from peer_experts.data.people import FIELDS
from peer_experts.fitting.expert import stored_layers
from peer_experts.fitting.parent import stored_update
from peer_experts.llama.pretrained import DTYPES, recorded_model
from peer_experts.recipe import GraphRecipe, InterpreterSetting
from peer_experts.serving.answering import Answerer
from peer_experts.serving.directory import Directory
from peer_experts.serving.graph import GraphWeights, StoredGraph, write_graph
from peer_experts.serving.placement import RECORD
from peer_experts.serving.shard import Route

ANSWER_TOKENS = 16  # the longest answer to a directory question
SKILL_TOKENS = 32  # the longest answer to a skill question


def probe(recipe: GraphRecipe, data: Dataset, workspace: Workspace) -> pd.DataFrame:
    """Try each interpreter setting on the probe's questions, and record the best.

    The best has the most right answers. Ties go to the most right interpretations.
    """
    weights, rows = _weights(recipe, workspace), data.read("probe")
    network = weights.unsharded(workspace.device)
    table, counts, tokens = rows[["example"]].assign(split="probe"), {}, {}
    for setting in recipe.graph.probed:
        answerer = Answerer(network, weights.chats, _directory(recipe, data, setting))
        answers = pd.DataFrame(map(asdict, answerer.answer(rows["question"].tolist())))
        counts[setting] = {
            "answers": int(right_answers(answers["text"], rows).sum()),
            "interpretations": int(
                right_interpretations(answers["name"], answers["field"], rows).sum()
            ),
        }
        tokens[setting] = answers["tokens"].tolist()
        table = table.join(answers[["interpretation", "fault", "text"]].add_prefix(f"{setting}/"))
        workspace.run.log(f"{setting}: {counts[setting]}")
    best = max(counts, key=lambda setting: [*counts[setting].values()])
    workspace.evidence.update(counts=counts, best=best, tokens=tokens[best])
    return table


def prepare(recipe: GraphRecipe, data: Dataset, workspace: Workspace) -> pd.DataFrame:
    """Store the graph in shards, with the outputs that later stages must reproduce.

    Those retained outputs come from the parent itself, in one process and with no routing.
    """
    probed, weights = workspace.ancestor("probe").manifest["evidence"], _weights(recipe, workspace)
    directory, skills = _directory(recipe, data, probed["best"]), data.read("skills")
    answerer = Answerer(weights.unsharded(workspace.device), weights.chats, directory)
    replies = answerer.reply(Route.PARENT, skills["prompt"].tolist(), SKILL_TOKENS)
    retained = {
        "probe": probed["tokens"],
        "skills": [reply.tokens for reply in replies],
        "conversations": answerer.losses(data.read("conversations")),
    }
    notes = {"retained": retained, **_recorded_conditions(recipe, data, workspace)}
    folder = workspace.run.folder
    workspace.files.update(write_graph(folder, weights, directory, notes))
    workspace.evidence.update(
        record=workspace.files[RECORD], parameters=StoredGraph(folder).record["parameters"]
    )
    return skills[["example"]].assign(split="skills", text=[reply.text for reply in replies])


def prepared_graph(recipe: GraphRecipe, data: Dataset, workspace: Workspace) -> StoredGraph:
    """The stored graph, after checking that nothing in its record has changed.

    The shards are not checked here, since each owner checks its own.
    """
    run = workspace.ancestor("prepared")
    run.content(RECORD)
    graph = StoredGraph(run.folder)
    for name, current in _recorded_conditions(recipe, data, workspace).items():
        recorded = graph.read_json(name)
        if changed := [key for key in recorded | current if recorded.get(key) != current.get(key)]:
            raise WithheldError(
                f"'{changed[0]}' in the {name} has changed since the graph was prepared. "
                f"Restore it, or delete {run.folder} and the stages after it."
            )
    workspace.evidence["record"] = run.manifest["files"][RECORD]
    return graph


def _recorded_conditions(
    recipe: GraphRecipe, data: Dataset, workspace: Workspace
) -> dict[str, Any]:
    """The plan, inputs, code and kind of device, which must not change once a graph is stored."""
    plan = {k: v for k, v in recipe.plain().items() if k not in ("condition", "stage")}
    splits = data.manifest["splits"]
    inputs = {name: digest(data.read(name).to_dict("list")) for name in splits.keys() - {"final"}}
    # The final's own stage holds its questions, and those before it only their hash.
    final = digest(data.read("final")["question"].tolist()) if "final" in splits else None
    inputs["final"] = final or data.manifest["evidence"]["final"]
    # Another kind of device would round differently, and fail the retention checks for that alone.
    on_gpu = workspace.device.startswith("cuda")
    device_kind = (
        torch.cuda.get_device_name() if on_gpu else torch.backends.cpu.get_cpu_capability()
    )
    code = {"hash": workspace.run.code.partition("-")[0]}  # the part that all stages share
    return {"plan": plan, "inputs": inputs, "code": code, "machine": {"device": device_kind}}


def _weights(recipe: GraphRecipe, workspace: Workspace) -> GraphWeights:
    names = (recipe.graph.interpreter, recipe.tuning.model)
    models = {name: recorded_model(name, workspace) for name in dict.fromkeys(names)}
    return GraphWeights.of(
        models[names[0]],
        models[names[1]],
        stored_update(workspace.ancestor("parent")),
        stored_layers(workspace.ancestor("expert")),
        DTYPES[recipe.trainer.precision],
        recipe.graph.one_base,
    )


def _directory(recipe: GraphRecipe, data: Dataset, setting: InterpreterSetting) -> Directory:
    reading = recipe.graph.reading
    return Directory(
        name=recipe.directory.name,
        fields=FIELDS,
        reading=reading,
        setting=setting,
        answer_tokens=ANSWER_TOKENS,
        roster=dict.fromkeys(data.read("people")["name"], FIELDS) if reading.guided else {},
    )
