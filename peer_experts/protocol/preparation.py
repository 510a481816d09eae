"""The two stages that run a graph in one process: the probe, and storing it with its record."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd
import torch

from common.study import Dataset, TrainerSettings, WithheldError, Workspace, digest
from peer_experts.data.grading import right_answers, right_interpretations
from peer_experts.data.people import FIELDS
from peer_experts.fitting.expert import stored_layers
from peer_experts.fitting.parent import stored_update
from peer_experts.llama.pretrained import DTYPES, recorded_model
from peer_experts.recipe import MATCHING, GraphRecipe, InterpreterSetting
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
        answerer = Answerer(network, weights.chats, directory_of(recipe, data, setting))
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
    workspace.evidence.update(
        counts=counts, best=best, tokens=tokens[best], machine=_machine(workspace)
    )
    return table


def prepare(recipe: GraphRecipe, data: Dataset, workspace: Workspace) -> pd.DataFrame:
    """Store the graph in shards, with the outputs that later stages must reproduce.

    Those retained outputs come from the parent itself, in one process and with no routing.
    """
    probed, weights = workspace.ancestor("probe").manifest, _weights(recipe, workspace)
    directory, skills = directory_of(recipe, data, probed["evidence"]["best"]), data.read("skills")
    answerer = Answerer(weights.unsharded(workspace.device), weights.chats, directory)
    machine = _machine(workspace)
    rounded_alike = (
        probed["evidence"].get("machine", machine) == machine
        and probed["threads"] == torch.get_num_threads()
    )
    replies = answerer.reply(Route.PARENT, skills["prompt"].tolist(), SKILL_TOKENS)
    retained = {
        "probe": probed["evidence"]["tokens"] if rounded_alike else _probe_tokens(answerer, data),
        "skills": [reply.tokens for reply in replies],
        "conversations": answerer.losses(data.read("conversations")),
    }
    conditions = _recorded_conditions(recipe, data, workspace)
    notes = {"retained": retained, "machine": machine, **conditions}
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
    recipe = _as_prepared(recipe, graph)
    for name, current in _recorded_conditions(recipe, data, workspace).items():
        recorded = graph.read_json(name)
        if changed := [key for key in recorded | current if recorded.get(key) != current.get(key)]:
            raise WithheldError(
                f"'{changed[0]}' in the {name} has changed since the graph was prepared. "
                f"Restore it, or delete {run.folder} and the stages after it."
            )
    workspace.evidence["record"] = run.manifest["files"][RECORD]
    return graph


def retained_outputs(
    graph: StoredGraph,
    kinds: Sequence[str],
    recipe: GraphRecipe,
    data: Dataset,
    workspace: Workspace,
) -> dict[str, Any]:
    """The outputs of one unsplit process on this kind of device, which the owners must reproduce.

    A cluster may give each stage another kind of device, which rounds differently. The recorded
    outputs would then fail the checks for that alone, so they are made again here.
    """
    recorded, machine = graph.read_json("retained"), _machine(workspace)
    if graph.read_json("machine") == machine:
        return {kind: recorded[kind] for kind in kinds}
    workspace.run.log(f"making the retained outputs again, on {machine['device']}")
    workspace.evidence["retained_again"] = machine
    threads = torch.get_num_threads()
    torch.set_num_threads(workspace.ancestor("prepared").manifest["threads"])  # as the owners do
    try:
        weights = _weights(_as_prepared(recipe, graph), workspace)
        answerer = Answerer(weights.unsharded(workspace.device), *graph.chats_and_directory())
        prompts = data.read("skills")["prompt"].tolist()
        makers: dict[str, Callable[[], Any]] = {
            "probe": lambda: _probe_tokens(answerer, data),
            "skills": lambda: [
                [*reply.tokens] for reply in answerer.reply(Route.PARENT, prompts, SKILL_TOKENS)
            ],
            "conversations": lambda: answerer.losses(data.read("conversations")),
        }
        return {kind: makers[kind]() for kind in kinds}
    finally:
        torch.set_num_threads(threads)


def _as_prepared(recipe: GraphRecipe, graph: StoredGraph) -> GraphRecipe:
    """The recipe in the graph's precision, since only some stages may have fallen back to fp32."""
    plan = GraphRecipe.model_validate(graph.read_json("plan") | {"condition": recipe.condition})

    def like(settings: TrainerSettings, recorded: TrainerSettings) -> TrainerSettings:
        return settings.model_copy(update={"precision": recorded.precision})

    tuning = recipe.tuning.model_copy(
        update={"trainer": like(recipe.tuning.trainer, plan.tuning.trainer)}
    )
    trainer = like(recipe.trainer, plan.trainer)
    return recipe.model_copy(update={"trainer": trainer, "tuning": tuning})


def _probe_tokens(answerer: Answerer, data: Dataset) -> list[list[int]]:
    return [[*answer.tokens] for answer in answerer.answer(data.read("probe")["question"].tolist())]


def _machine(workspace: Workspace) -> dict[str, str]:
    """The kind of device, which decides how results are rounded."""
    if workspace.device.startswith("cuda"):
        return {"device": torch.cuda.get_device_name()}
    return {"device": torch.backends.cpu.get_cpu_capability()}


def _recorded_conditions(
    recipe: GraphRecipe, data: Dataset, workspace: Workspace
) -> dict[str, Any]:
    """The plan, inputs and code, which must not change once a graph is stored."""
    plan = {k: v for k, v in recipe.plain().items() if k not in ("condition", "stage")}
    splits = data.manifest["splits"]
    inputs = {name: digest(data.read(name).to_dict("list")) for name in splits.keys() - {"final"}}
    # The final's own stage holds its questions, and those before it only their hash.
    final = digest(data.read("final")["question"].tolist()) if "final" in splits else None
    inputs["final"] = final or data.manifest["evidence"]["final"]
    code = {"hash": workspace.run.code.partition("-")[0]}  # the part that all stages share
    return {"plan": plan, "inputs": inputs, "code": code}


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


def directory_of(
    recipe: GraphRecipe, data: Dataset, setting: InterpreterSetting, with_roster: bool = False
) -> Directory:
    """The published interpreter has no roster, unless `with_roster` gives it one."""
    with_roster = with_roster or recipe.graph.reading.guided or setting == MATCHING
    return Directory(
        name=recipe.directory.name,
        fields=FIELDS,
        headings=recipe.graph.headings,
        reading=recipe.graph.reading,
        setting=setting,
        answer_tokens=ANSWER_TOKENS,
        roster=dict.fromkeys(data.read("people")["name"], FIELDS) if with_roster else {},
    )
