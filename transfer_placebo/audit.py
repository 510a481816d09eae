"""Checks that a placebo matches its lessons in everything but their nested structure.

The checks read only text and records, and share no code with the generator. They judge what is true
by the curriculum's own one-step facts.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from common.study import WithheldError

_CALL = r"[^\W_]\([^\W_],[^\W_]\)"  # such as g(a,b)
_NESTED = re.compile(rf"[^\W_]\((?:{_CALL},[^\W_]|[^\W_],{_CALL})\)")
_STATEMENT = re.compile(rf"({_CALL})=(.)")
BUDGET = ("updates", "initial_weights", "exposures", "schedule")


class AuditError(WithheldError):
    def __init__(self, world: int, check: str, detail: str) -> None:
        super().__init__(f"The placebo audit fails in world {world}, on {check}: {detail}.")


def audit_curricula(world: int, structure: pd.DataFrame, placebo: pd.DataFrame) -> None:
    """Compare two curricula row by row. A lesson and its placebo must have the same row number."""
    if fault := next(_mismatches(structure, placebo), None):
        raise AuditError(world, *fault)


def audit_tests(world: int, train: pd.DataFrame, tests: Iterable[pd.DataFrame]) -> None:
    """Refuse a curriculum that holds a nested expression of any test."""
    taught = set(_NESTED.findall("\n".join(train["prompt"] + train["answer"])))
    for test in tests:
        if leaked := taught.intersection(_NESTED.findall("\n".join(test["prompt"]))):
            raise AuditError(world, "test expressions", f"{min(leaked)} is trained on")


def audit_budgets(world: int, one: Mapping[str, Any], other: Mapping[str, Any]) -> None:
    """Refuse two fits that differ in their initial weights, batches or number of updates."""
    for key in BUDGET:
        if one.get(key) is None or one[key] != other.get(key):
            raise AuditError(world, key.replace("_", " "), "the two fits' records differ")


def _mismatches(structure: pd.DataFrame, placebo: pd.DataFrame) -> Iterator[tuple[str, str]]:
    """The name of each check that fails, with a detail for the message."""
    if structure["kind"].tolist() != placebo["kind"].tolist():
        yield "example counts", "the arms differ in their rows of each kind"
    arms = [
        list(zip(arm["prompt"].tolist(), arm["answer"].tolist(), strict=True))
        for arm in (structure, placebo)
    ]
    if unshared := set("".join(map("".join, arms[0]))) ^ set("".join(map("".join, arms[1]))):
        yield "vocabulary", f"only one arm has {min(unshared)!r}"
    labels = [Counter(answer[-1:] for _, answer in arm) for arm in arms]
    if labels[0] != labels[1]:
        yield "label counts", "the arms give some answer unequally often"
    rows = list(zip(structure["kind"].tolist(), *arms, strict=True))
    facts = "\n".join("".join(row) for kind, row, _ in rows if kind != "lesson")
    truths = dict(_STATEMENT.findall(facts))
    for number, (kind, real, matched) in enumerate(rows):
        faults = (
            _lesson_mismatches(real, matched, truths)
            if kind == "lesson"
            else ["facts"] * (real != matched)
        )
        for check in faults:
            yield check, f"row {number} pairs {''.join(real)} with {''.join(matched)}"


def _lesson_mismatches(
    real: tuple[str, str], matched: tuple[str, str], truths: Mapping[str, str]
) -> Iterator[str]:
    """The checks that one lesson and its placebo fail. Each is a prompt and an answer."""
    placebo_text, traced = "".join(matched), len(real[1]) > 1
    if [*map(len, real)] != [*map(len, matched)]:
        yield "lengths"
    results = [re.findall("=(.)", "=" * (not traced) + answer) for _, answer in (real, matched)]
    if results[0] != results[1]:
        yield "answers"
    if not traced and Counter("".join(real)) != Counter(placebo_text):
        yield "character multisets"
    if _NESTED.search(placebo_text) or not _NESTED.search(real[0]):
        yield "structure"
    stated = _STATEMENT.findall(placebo_text)
    if (
        len(stated) != 1 + traced
        or any(truths.get(call) != value for call, value in stated + _STATEMENT.findall(real[1]))
        or _evaluate(real[0], truths) != real[1][-1]
    ):
        yield "truth"
    if traced:
        (first, result), (second, _) = stated
        # In `|f(g(a,b),c)=` the inner call comes first, and in `|f(c,g(a,b))=` it comes second.
        chained_operand = second[2] if real[0][4] == "(" else second[4]
        if chained_operand == result:
            yield "structure"
        not_in_prompt = Counter(re.findall(r"[^\W_]", first + second)) - Counter(matched[0])
        if first != real[1][:6] or not_in_prompt:
            yield "copying"


def _evaluate(prompt: str, truths: Mapping[str, str]) -> str:
    for _depth in range(2):
        prompt = re.sub(_CALL, lambda call: truths.get(call[0], "?"), prompt)
    return prompt.strip("|=")
