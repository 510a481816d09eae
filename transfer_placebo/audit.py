"""Proof that a placebo matches its lessons in all but structure.

It reads only text and records, and shares no code with the generator. What is true is taken from
the curriculum's own one-step facts.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from common.study import WithheldError

_CALL = r"[^\W_]\([^\W_],[^\W_]\)"
_NESTED = re.compile(rf"[^\W_]\((?:{_CALL},[^\W_]|[^\W_],{_CALL})\)")
_STATEMENT = re.compile(rf"({_CALL})=(.)")
BUDGET = ("updates", "initial_weights", "exposures", "schedule")


class AuditError(WithheldError):
    def __init__(self, world: int, check: str, detail: str) -> None:
        super().__init__(f"The placebo audit fails in world {world}, on {check}: {detail}.")


def audit_curricula(world: int, structure: pd.DataFrame, placebo: pd.DataFrame) -> None:
    """Paired lessons lie in the same rows."""
    if fault := next(_mismatches(structure, placebo), None):
        raise AuditError(world, *fault)


def audit_tests(world: int, train: pd.DataFrame, tests: Iterable[pd.DataFrame]) -> None:
    taught = set(_NESTED.findall("\n".join(train["prompt"] + train["answer"])))
    for test in tests:
        if leaked := taught.intersection(_NESTED.findall("\n".join(test["prompt"]))):
            raise AuditError(world, "test expressions", f"{min(leaked)} is trained on")


def audit_budgets(world: int, one: Mapping[str, Any], other: Mapping[str, Any]) -> None:
    for key in BUDGET:
        if one.get(key) is None or one[key] != other.get(key):
            raise AuditError(world, key.replace("_", " "), "the two fits' records differ")


def _mismatches(structure: pd.DataFrame, placebo: pd.DataFrame) -> Iterator[tuple[str, str]]:
    if structure["kind"].tolist() != placebo["kind"].tolist():
        yield "example counts", "the arms differ in their rows of each kind"
    arms = [
        list(zip(a["prompt"].tolist(), a["answer"].tolist(), strict=True))
        for a in (structure, placebo)
    ]
    if odd := set("".join(map("".join, arms[0]))) ^ set("".join(map("".join, arms[1]))):
        yield "vocabulary", f"only one arm has {min(odd)!r}"
    if Counter(a[-1:] for _, a in arms[0]) != Counter(a[-1:] for _, a in arms[1]):
        yield "label counts", "the arms give some answer unequally often"
    rows = list(zip(structure["kind"].tolist(), *arms, strict=True))
    facts = "\n".join("".join(row) for kind, row, _ in rows if kind != "lesson")
    true = dict(_STATEMENT.findall(facts))
    for number, (kind, real, matched) in enumerate(rows):
        faults = (
            _lesson_mismatches(real, matched, true)
            if kind == "lesson"
            else ["facts"] * (real != matched)
        )
        for check in faults:
            yield check, f"row {number} pairs {''.join(real)} with {''.join(matched)}"


def _lesson_mismatches(
    real: tuple[str, str], matched: tuple[str, str], true: Mapping[str, str]
) -> Iterator[str]:
    text, traced = "".join(matched), len(real[1]) > 1
    if [*map(len, real)] != [*map(len, matched)]:
        yield "lengths"
    own, other = (re.findall("=(.)", "=" * (not traced) + each[1]) for each in (real, matched))
    if own != other:
        yield "answers"
    if not traced and Counter("".join(real)) != Counter(text):
        yield "character multisets"
    if _NESTED.search(text) or not _NESTED.search(real[0]):
        yield "structure"
    stated = _STATEMENT.findall(text)
    if (
        len(stated) != 1 + traced
        or any(true.get(call) != value for call, value in stated + _STATEMENT.findall(real[1]))
        or _value(real[0], true) != real[1][-1]
    ):
        yield "truth"
    if traced:
        (first, result), (second, _) = stated
        chained_operand = second[2] if real[0][4] == "(" else second[4]
        if chained_operand == result:
            yield "structure"
        if first != real[1][:6] or Counter(re.findall(r"[^\W_]", first + second)) - Counter(
            matched[0]
        ):
            yield "copying"


def _value(prompt: str, true: Mapping[str, str]) -> str:
    for _depth in range(2):
        prompt = re.sub(_CALL, lambda call: true.get(call[0], "?"), prompt)
    return prompt.strip("|=")
