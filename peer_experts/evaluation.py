"""The stages that four owners serve: the replay of the probe, development and the final."""

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from common.fit import NoTraining
from common.study import Dataset, Workspace
from peer_experts.graph import StoredGraph
from peer_experts.marking import answered
from peer_experts.owners import OWNERS, Owners
from peer_experts.preparation import ANSWER_TOKENS, SKILL_TOKENS, prepare, prepared_graph, probe
from peer_experts.recipe import GraphRecipe, Stage
from peer_experts.share import Route

CHUNK = 256  # questions whose answers are stored together, which is what a resumed stage keeps
Work = Callable[[GraphRecipe, Dataset, Workspace], pd.DataFrame]


class _Procedure:
    def __init__(self, work: Work, recipe: GraphRecipe, data: Dataset) -> None:
        self.predictions = functools.partial(work, recipe, data)


def fit(recipe: GraphRecipe, data: Dataset, workspace: Workspace) -> NoTraining:
    work = dict(zip(Stage, (probe, prepare, replay, development, final), strict=True))
    return NoTraining(_Procedure(work[recipe.stage], recipe, data))


def replay(recipe: GraphRecipe, data: Dataset, workspace: Workspace) -> pd.DataFrame:
    graph, rows = prepared_graph(recipe, data, workspace), data.read("probe")
    with _owners(graph, workspace) as owners:
        answers = owners.answer(rows["question"].tolist())
    same = _same([[*answer.tokens] for answer in answers], graph.note("retained")["probe"])
    workspace.evidence.update(same=sum(same), total=len(same))
    return rows[["example"]].assign(split="probe", same=same)


def development(recipe: GraphRecipe, data: Dataset, workspace: Workspace) -> pd.DataFrame:
    graph, rows = prepared_graph(recipe, data, workspace), data.read("development")
    with _owners(graph, workspace) as owners:
        given, seconds = _asked(owners, rows["question"].tolist(), workspace)
    accuracy = float(answered(given["text"], rows)[rows["kind"] == "known"].mean())
    replayed, objections = workspace.ancestor("replay").manifest["evidence"], []
    if replayed["same"] < replayed["total"]:
        objections.append("the owners reproduced {same} of {total} outputs".format(**replayed))
    if accuracy < recipe.gate.accuracy:
        objections.append(f"it scored {accuracy:.4f} on development, below {recipe.gate.accuracy}")
    workspace.evidence.update(objections=objections, seconds=seconds)
    return rows[["example"]].assign(split="development").join(given)


def final(recipe: GraphRecipe, data: Dataset, workspace: Workspace) -> pd.DataFrame:
    """A graph that development objects to is asked nothing, and its rows hold no answer."""
    graph, rows = prepared_graph(recipe, data, workspace), data.read("final")
    table = rows[["example"]].assign(split="final")
    objections = workspace.ancestor("development").manifest["evidence"]["objections"]
    workspace.evidence["opened"] = not objections
    if objections:
        return table
    with _owners(graph, workspace) as owners:
        given, seconds = _asked(owners, rows["question"].tolist(), workspace)
        retention, more = _timed(workspace, "retention", lambda: _retention(owners, graph, data))
        workspace.evidence.update(
            retention,
            seconds=seconds | {"retention": more},
            usage=[each._asdict() for each in owners.call("usage")],
            independent=_outlives_expert(owners, data.read("skills")["prompt"][0]),
        )
    return table.join(given)


def _owners(graph: StoredGraph, workspace: Workspace) -> Owners:
    threads = workspace.ancestor("prepared").manifest["threads"]  # others could round otherwise
    return Owners(graph.folder, [workspace.device] * OWNERS, threads)


def _asked(
    owners: Owners, questions: Sequence[str], workspace: Workspace
) -> tuple[pd.DataFrame, dict[str, float]]:
    """The answers of the graph, the expert alone and the parent alone, and the seconds of each."""

    def graph(chunk: Sequence[str]) -> list[dict[str, Any]]:
        return [asdict(answer) for answer in owners.answer(chunk)]

    def alone(route: Route, chunk: Sequence[str]) -> list[str]:
        return [reply.text for reply in owners.call("reply", route, chunk, ANSWER_TOKENS)]

    ways: dict[str, Callable[[Sequence[str]], list[Any]]] = {
        "graph": graph,
        "expert_alone": functools.partial(alone, Route.EXPERT),
        "parent_alone": functools.partial(alone, Route.PARENT),
    }
    given: dict[str, list[Any]] = {way: [] for way in ways}
    seconds = dict.fromkeys(ways, 0.0)
    for start in range(0, len(questions), CHUNK):
        chunk = questions[start : start + CHUNK]
        for way, ask in ways.items():
            answers, more = _timed(workspace, f"{way}-{start}", functools.partial(ask, chunk))
            given[way] += answers
            seconds[way] += more
        workspace.progress(start + len(chunk), len(questions), sum(seconds.values()))
    table = pd.DataFrame(given.pop("graph")).drop(columns=["question", "tokens"])
    table = table.rename(columns={"name": "read_name", "field": "read_field"})
    return table.assign(**given), seconds


def _timed(workspace: Workspace, name: str, work: Callable[[], Any]) -> tuple[Any, float]:
    def timed() -> tuple[Any, float]:
        started = time.monotonic()
        return work(), time.monotonic() - started

    result, seconds = workspace.once(name, timed)
    return result, seconds


def _retention(owners: Owners, graph: StoredGraph, data: Dataset) -> dict[str, dict[str, int]]:
    """Through the router and the owners, with the expert attached."""
    retained = graph.note("retained")
    answers = owners.call("answer", data.read("skills")["prompt"].tolist(), SKILL_TOKENS)
    present = {
        "skills": [[*answer.tokens] for answer in answers],
        "conversations": owners.call("losses", data.read("conversations")),
    }
    return {
        kind: {"same": sum(_same(own, retained[kind])), "total": len(own)}
        for kind, own in present.items()
    }


def _outlives_expert(owners: Owners, question: str) -> bool:
    before = owners.call("answer", [question], SKILL_TOKENS)
    return owners.retire_expert() == 0 and owners.call("answer", [question], SKILL_TOKENS) == before


def _same(present: Sequence[Any], stored: Sequence[Any]) -> list[bool]:
    return [ours == theirs for ours, theirs in zip(present, stored, strict=True)]
