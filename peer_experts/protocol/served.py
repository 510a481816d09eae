"""The three stages that the four owners serve: the probe's replay, development and the final."""

import functools
import gc
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd
import torch

from common.fit import keep_freed_memory
from common.study import Dataset, Workspace
from peer_experts.data.grading import right_answers
from peer_experts.owners import Owners
from peer_experts.protocol.baselines import Reader, baseline
from peer_experts.protocol.preparation import (
    ANSWER_TOKENS,
    SKILL_TOKENS,
    directory_of,
    prepared_graph,
    retained_outputs,
)
from peer_experts.recipe import BASELINES, GraphRecipe
from peer_experts.serving.graph import StoredGraph
from peer_experts.serving.placement import OWNERS
from peer_experts.serving.shard import Route

QUESTIONS_PER_SAVE = 256  # A resumed stage keeps the answers up to its last save.


def replay(recipe: GraphRecipe, data: Dataset, workspace: Workspace) -> pd.DataFrame:
    """Count the probe's outputs that the four owners reproduce token for token."""
    graph, rows = prepared_graph(recipe, data, workspace), data.read("probe")
    retained = retained_outputs(graph, ["probe"], recipe, data, workspace)
    with _owners(graph, workspace) as owners:
        answers = owners.answer(rows["question"].tolist())
    same = _same([[*answer.tokens] for answer in answers], retained["probe"])
    workspace.evidence.update(same=sum(same), total=len(same))
    return rows[["example"]].assign(split="probe", same=same)


def development(recipe: GraphRecipe, data: Dataset, workspace: Workspace) -> pd.DataFrame:
    """Ask the development questions, and record any objections to asking the final."""
    graph, rows = prepared_graph(recipe, data, workspace), data.read("development")
    readers = _baselines(recipe, data, rows, workspace)
    with _owners(graph, workspace) as owners:
        answers, seconds = _ask_all(owners, rows["question"].tolist(), readers, workspace)
    accuracy = float(right_answers(answers["text"], rows)[rows["kind"] == "known"].mean())
    replayed, objections = workspace.ancestor("replay").manifest["evidence"], []
    if replayed["same"] < replayed["total"]:
        objections.append("the owners reproduced {same} of {total} outputs".format(**replayed))
    if accuracy < recipe.gate.accuracy:
        objections.append(f"it scored {accuracy:.4f} on development, below {recipe.gate.accuracy}")
    workspace.evidence.update(objections=objections, seconds=seconds)
    return rows[["example"]].assign(split="development").join(answers)


def final(recipe: GraphRecipe, data: Dataset, workspace: Workspace) -> pd.DataFrame:
    """Ask the final questions, and check that the parent is unchanged and needs no expert.

    If development recorded an objection, nothing is asked and the rows hold no answers.
    """
    graph, rows = prepared_graph(recipe, data, workspace), data.read("final")
    table = rows[["example"]].assign(split="final")
    objections = workspace.ancestor("development").manifest["evidence"]["objections"]
    workspace.evidence["opened"] = not objections
    if objections:
        return table
    retained = retained_outputs(graph, ["skills", "conversations"], recipe, data, workspace)
    readers = _baselines(recipe, data, rows, workspace)
    with _owners(graph, workspace) as owners:
        answers, seconds = _ask_all(owners, rows["question"].tolist(), readers, workspace)
        retention, elapsed = _timed(
            workspace, "retention", lambda: _retention(owners, retained, data)
        )
        workspace.evidence.update(
            retention,
            seconds=seconds | {"retention": elapsed},
            usage=[usage._asdict() for usage in owners.call("usage")],
            independent=_parent_outlives_expert(owners, data.read("skills")["prompt"][0]),
        )
    return table.join(answers)


def _owners(graph: StoredGraph, workspace: Workspace) -> Owners:
    # The owners are other processes, and cannot use memory that this one has freed but kept.
    gc.collect()
    torch.cuda.empty_cache()
    keep_freed_memory()  # which first returns what was kept
    # Another number of threads could round differently.
    threads = workspace.ancestor("prepared").manifest["threads"]
    return Owners(graph.folder, [workspace.device] * OWNERS, threads)


def _baselines(
    recipe: GraphRecipe, data: Dataset, rows: pd.DataFrame, workspace: Workspace
) -> dict[str, Reader]:
    if not recipe.graph.baseline_encoder:
        return {}
    directory = directory_of(recipe, data, recipe.graph.probed[0], with_roster=True)
    asked = set(rows["wording"])
    return {kind: baseline(kind, recipe, directory, asked, workspace) for kind in BASELINES}


def _ask_all(
    owners: Owners, questions: Sequence[str], readers: Mapping[str, Reader], workspace: Workspace
) -> tuple[pd.DataFrame, dict[str, float]]:
    """The answers and seconds of the graph, its expert and parent alone, and any baselines."""

    def graph(group: Sequence[str]) -> list[dict[str, Any]]:
        return [asdict(answer) for answer in owners.answer(group)]

    def alone(route: Route, group: Sequence[str]) -> list[str]:
        return [reply.text for reply in owners.call("reply", route, group, ANSWER_TOKENS)]

    def behind(read: Reader, group: Sequence[str]) -> list[str]:
        answers = read(group)
        replies = iter(alone(Route.EXPERT, [answer.asked for answer in answers if answer.asked]))
        return [next(replies) if answer.asked else answer.text for answer in answers]

    answerers: dict[str, Callable[[Sequence[str]], list[Any]]] = {
        "graph": graph,
        "expert_alone": functools.partial(alone, Route.EXPERT),
        "parent_alone": functools.partial(alone, Route.PARENT),
        **{kind: functools.partial(behind, read) for kind, read in readers.items()},
    }
    by_answerer: dict[str, list[Any]] = {answerer: [] for answerer in answerers}
    seconds = dict.fromkeys(answerers, 0.0)
    for start in range(0, len(questions), QUESTIONS_PER_SAVE):
        group = questions[start : start + QUESTIONS_PER_SAVE]
        for answerer, ask in answerers.items():
            answers, elapsed = _timed(
                workspace, f"{answerer}-{start}", functools.partial(ask, group)
            )
            by_answerer[answerer] += answers
            seconds[answerer] += elapsed
        workspace.progress(start + len(group), len(questions), sum(seconds.values()))
    table = pd.DataFrame(by_answerer.pop("graph")).drop(columns=["question", "tokens"])
    table = table.rename(columns={"name": "read_name", "field": "read_field"})
    return table.assign(**by_answerer), seconds


def _timed(workspace: Workspace, name: str, work: Callable[[], Any]) -> tuple[Any, float]:
    """The result of `work` and its seconds. A resumed stage reads both back under `name`."""

    def timed() -> tuple[Any, float]:
        started = time.monotonic()
        return work(), time.monotonic() - started

    result, seconds = workspace.once(name, timed)
    return result, seconds


def _retention(
    owners: Owners, retained: dict[str, Any], data: Dataset
) -> dict[str, dict[str, int]]:
    """Count the parent's retained outputs that the served graph reproduces, expert attached."""
    answers = owners.call("answer", data.read("skills")["prompt"].tolist(), SKILL_TOKENS)
    current = {
        "skills": [[*answer.tokens] for answer in answers],
        "conversations": owners.call("losses", data.read("conversations")),
    }
    return {
        kind: {"same": sum(_same(outputs, retained[kind])), "total": len(outputs)}
        for kind, outputs in current.items()
    }


def _parent_outlives_expert(owners: Owners, question: str) -> bool:
    """Whether the expert's owner exits cleanly, and the parent then answers as before."""
    before = owners.call("answer", [question], SKILL_TOKENS)
    return owners.stop_expert() == 0 and owners.call("answer", [question], SKILL_TOKENS) == before


def _same(current: Sequence[Any], stored: Sequence[Any]) -> list[bool]:
    return [now == before for now, before in zip(current, stored, strict=True)]
