"""What programs that compose nothing score on a world's nested target expressions.

They read the curriculum's text, as a model does. Where answers tie, each gets an equal share.
"""

import itertools
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import pandas as pd

DESCRIPTIONS = {
    "outer_facts": "the commonest result of the facts with that outer operand on that side",
    "outer_lessons": "the commonest answer of the lessons with that outer operand on that side",
    "one_step": "one fact on two of the three operands; the best pair for each side",
}
_FACT = re.compile(r"\((.),(.)\)=")
_INNER_FIRST = re.compile(r"\|(.)\(\1\((.),(.)\),(.)\)=")
_INNER_SECOND = re.compile(r"\|(.)\((.),\1\((.),(.)\)\)=")


class _Expression(NamedTuple):
    operator: str
    operands: tuple[str, ...]  # the three, as they are written
    side: int  # of the outer operand: 0 for the left, 1 for the right
    answer: str

    @property
    def outer(self) -> tuple[int, str]:
        return self.side, self.operands[2 * self.side]


def shortcut_scores(train: pd.DataFrame, target: pd.DataFrame) -> dict[str, float]:
    """Each shortcut's accuracy. `outer_lessons` needs lessons on the target."""
    tested, taught = _expressions(target), train[train["kind"] == "target_fact"]
    facts = {
        _FACT.findall(prompt)[0]: answer
        for prompt, answer in zip(taught["prompt"], taught["answer"], strict=True)
    }
    by_operand = (((side, pair[side]), result) for pair, result in facts.items() for side in (0, 1))
    scores = {
        "outer_facts": _by_outer_operand(by_operand, tested),
        "one_step": _one_step(facts, tested),
    }
    if lessons := [each for each in _expressions(train) if each.operator == tested[0].operator]:
        answers = ((lesson.outer, lesson.answer) for lesson in lessons)
        scores["outer_lessons"] = _by_outer_operand(answers, tested)
    return scores


def _expressions(rows: pd.DataFrame) -> list[_Expression]:
    """The rows that nest one operator in itself."""
    return [
        _Expression(match[1], match.groups()[1:], side, answer[-1])
        for prompt, answer in zip(rows["prompt"].tolist(), rows["answer"].tolist(), strict=True)
        for side, pattern in enumerate((_INNER_SECOND, _INNER_FIRST))
        if (match := pattern.fullmatch(prompt))
    ]


def _by_outer_operand(
    known: Iterable[tuple[tuple[int, str], str]], tested: list[_Expression]
) -> float:
    answers = defaultdict(list)
    for outer, answer in known:
        answers[outer].append(answer)
    commonest = {outer: statistics.multimode(given) for outer, given in answers.items()}
    guesses = ((each.answer, commonest.get(each.outer, [""])) for each in tested)
    return statistics.fmean((answer in tied) / len(tied) for answer, tied in guesses)


def _one_step(facts: dict[tuple[str, str], str], tested: list[_Expression]) -> float:
    def right(side: int, i: int, j: int) -> int:
        on_side = (each for each in tested if each.side == side)
        return sum(facts[each.operands[i], each.operands[j]] == each.answer for each in on_side)

    pairs = [*itertools.permutations(range(3), 2)]
    return sum(max(right(side, *pair) for pair in pairs) for side in (0, 1)) / len(tested)
