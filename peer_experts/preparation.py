"""The two stages before a graph is split: the probe, and the record that binds what follows."""

from dataclasses import asdict
from typing import Any

import pandas as pd
import torch

from common.study import Dataset, WithheldError, Workspace, digest
from peer_experts.answering import Answerer
from peer_experts.directory import Directory
from peer_experts.expert import stored_layers
from peer_experts.graph import StoredGraph, Weights, write_graph
from peer_experts.marking import answered, interpreted
from peer_experts.owners import RECORD
from peer_experts.parent import stored_update
from peer_experts.people import FIELDS
from peer_experts.pretrained import DTYPES, bound
from peer_experts.recipe import GraphRecipe, Setting
from peer_experts.share import Route

ANSWER_TOKENS = 16
SKILL_TOKENS = 32


def probe(recipe: GraphRecipe, data: Dataset, workspace: Workspace) -> pd.DataFrame:
    """Each setting's answers. The best has most right, then most right interpretations."""
    weights, rows = _weights(recipe, workspace), data.read("probe")
    network = weights.unsplit(workspace.device)
    table, counts, tokens = rows[["example"]].assign(split="probe"), {}, {}
    for setting in recipe.graph.probed:
        answerer = Answerer(network, weights.chats, _directory(recipe, data, setting))
        given = pd.DataFrame(map(asdict, answerer.answer(rows["question"].tolist())))
        counts[setting] = {
            "answers": int(answered(given["text"], rows).sum()),
            "interpretations": int(interpreted(given["name"], given["field"], rows).sum()),
        }
        tokens[setting] = given["tokens"].tolist()
        table = table.join(given[["interpretation", "fault", "text"]].add_prefix(f"{setting}/"))
        workspace.run.log(f"{setting}: {counts[setting]}")
    best = max(counts, key=lambda setting: [*counts[setting].values()])
    workspace.evidence.update(counts=counts, best=best, tokens=tokens[best])
    return table


def prepare(recipe: GraphRecipe, data: Dataset, workspace: Workspace) -> pd.DataFrame:
    """The retained outputs are the parent's own, in one process and behind no router."""
    probed, weights = workspace.ancestor("probe").manifest["evidence"], _weights(recipe, workspace)
    directory, skills = _directory(recipe, data, probed["best"]), data.read("skills")
    alone = Answerer(weights.unsplit(workspace.device), weights.chats, directory)
    replies = alone.reply(Route.PARENT, skills["prompt"].tolist(), SKILL_TOKENS)
    retained = {
        "probe": probed["tokens"],
        "skills": [reply.tokens for reply in replies],
        "conversations": alone.losses(data.read("conversations")),
    }
    notes = {"retained": retained, **_bindings(recipe, data, workspace)}
    folder = workspace.run.folder
    workspace.files.update(write_graph(folder, weights, directory, notes))
    workspace.evidence.update(
        record=workspace.files[RECORD], parameters=StoredGraph(folder).record["parameters"]
    )
    return skills[["example"]].assign(split="skills", text=[reply.text for reply in replies])


def prepared_graph(recipe: GraphRecipe, data: Dataset, workspace: Workspace) -> StoredGraph:
    """The graph, if all that its record binds is as it was. Its owners check their own shards."""
    run = workspace.ancestor("prepared")
    run.content(RECORD)
    graph = StoredGraph(run.folder)
    for name, present in _bindings(recipe, data, workspace).items():
        recorded = graph.note(name)
        if changed := [key for key in recorded | present if recorded.get(key) != present.get(key)]:
            raise WithheldError(
                f"'{changed[0]}' in the {name} has changed since the graph was prepared. "
                f"Restore it, or delete {run.folder} and the stages after it."
            )
    workspace.evidence["record"] = run.manifest["files"][RECORD]
    return graph


def _bindings(recipe: GraphRecipe, data: Dataset, workspace: Workspace) -> dict[str, Any]:
    plan = {k: v for k, v in recipe.plain().items() if k not in ("condition", "stage")}
    splits = data.manifest["splits"]
    inputs = {name: digest(data.read(name).to_dict("list")) for name in splits.keys() - {"final"}}
    # The final's own stage holds its questions, and those before it only their hash.
    final = digest(data.read("final")["question"].tolist()) if "final" in splits else None
    inputs["final"] = final or data.manifest["evidence"]["final"]
    # Another kind of device would round otherwise, and fail the retention checks for that alone.
    on_gpu = workspace.device.startswith("cuda")
    kind = torch.cuda.get_device_name() if on_gpu else torch.backends.cpu.get_cpu_capability()
    code = {"hash": workspace.run.code.partition("-")[0]}  # the part that all stages share
    return {"plan": plan, "inputs": inputs, "code": code, "machine": {"device": kind}}


def _weights(recipe: GraphRecipe, workspace: Workspace) -> Weights:
    names = (recipe.graph.interpreter, recipe.tuning.model)
    models = {name: bound(name, workspace) for name in set(names)}
    return Weights.of(
        models[names[0]],
        models[names[1]],
        stored_update(workspace.ancestor("parent")),
        stored_layers(workspace.ancestor("expert")),
        DTYPES[recipe.trainer.precision],
        recipe.graph.one_base,
    )


def _directory(recipe: GraphRecipe, data: Dataset, setting: Setting) -> Directory:
    reading = recipe.graph.reading
    return Directory(
        name=recipe.directory.name,
        fields=FIELDS,
        reading=reading,
        setting=setting,
        answer_tokens=ANSWER_TOKENS,
        roster=dict.fromkeys(data.read("people")["name"], FIELDS) if reading.guided else {},
    )
