"""The examples of a rule: for acquisition, hidden, and hard."""

import itertools
import re
from collections.abc import Sequence

import pandas as pd

from common.study import UsageError, stream
from owner_field.curriculum import drawn
from owner_field.recipe import Lessons
from owner_field.rules import HIDDEN, Rule

POOL = 50_000  # combinations of the other fields that are ever drawn
FOLDS = 4  # of the probes on inspected examples
LONGER = (3, 8)  # symbols in a longer owner
# No curriculum and no training example holds any of these.
NEVER_COPIED = {"hidden": "#$%&*+<>", "development": "!?@^~|[]"}
DIFFICULTIES = ("longer", "reordered", "new_bytes", "all_three")
_FIELD = re.compile(r"\w+=\{\w+\}")


def _tested(lessons: Lessons) -> str:
    return "development" if lessons.is_development else "hidden"


def square_examples(lessons: Lessons) -> dict[str, pd.DataFrame]:
    assert lessons.squares is not None
    ranges = {
        "acquisition": lessons.squares.train.values[: lessons.coverage],
        "hidden": getattr(lessons.squares, _tested(lessons)).values,
    }
    return {
        name: _table([(f"Square {n}. Return only the number.", str(n * n)) for n in numbers])
        for name, numbers in ranges.items()
    }


def extrapolates(lessons: Lessons) -> bool:
    """Whether every tested number lies outside the range of those that are taught."""
    assert lessons.squares is not None
    taught = lessons.squares.train.values[: lessons.coverage]
    tested = getattr(lessons.squares, _tested(lessons)).values
    return not any(min(taught) <= number <= max(taught) for number in tested)


def rule_examples(lessons: Lessons) -> dict[str, pd.DataFrame]:
    """A smaller coverage is the start of a larger one, and all have the same hidden examples."""
    rule, rng = lessons.rule, stream(lessons.seed, "combinations")
    pool = rng.choice(
        min(rule.combinations, 2**62), min(rule.combinations, POOL), replace=False
    ).tolist()
    reserved, taught = pool[: rule.reserved], pool[rule.reserved :]
    tested = getattr(rule.symbols, _tested(lessons))
    splits = {
        "acquisition": _crossed(rule, rule.symbols.train, taught, lessons.coverage),
        "hidden": _crossed(rule, tested, reserved, HIDDEN),
    }
    if lessons.inspected:
        rows = _crossed(rule, tested, taught[::-1], lessons.inspected).drop_duplicates()
        counts = rows["answer"].value_counts()
        if len({len(owner.encode()) for owner in counts.index}) > 1 or counts.min() < FOLDS:
            raise UsageError(
                f"data.inspected needs owners of one length, and {FOLDS} examples of each."
            )
        splits["inspected"] = rows
    if lessons.hard > len(taught):
        raise UsageError(
            f"data.hard={lessons.hard} is more than the rule supplies; the limit is {len(taught)}."
        )
    if lessons.hard:
        splits["hard"] = pd.concat(_hard(lessons, kind, taught) for kind in DIFFICULTIES)
    return splits


def _crossed(rule: Rule, symbols: Sequence[str], pool: Sequence[int], count: int) -> pd.DataFrame:
    """The symbols in turn, each with combinations of its own for as long as those last."""
    stride = max(1, len(pool) // len(symbols))
    turns = (divmod(index, len(symbols)) for index in range(count))
    return _table(
        [
            _written(rule, rule.template, symbols[own], pool[(own * stride + lap) % len(pool)])
            for lap, own in turns
        ]
    )


def _hard(lessons: Lessons, kind: str, pool: Sequence[int]) -> pd.DataFrame:
    rule, rng = lessons.rule, stream(lessons.seed, "hard", kind)
    symbols = getattr(rule.symbols, _tested(lessons))
    if kind in ("new_bytes", "all_three"):
        symbols = NEVER_COPIED[_tested(lessons)]
    lengths = LONGER if kind in ("longer", "all_three") else (1, 1)
    templates = _reordered(rule.template) if kind in ("reordered", "all_three") else [rule.template]
    rows = [
        _written(rule, templates[index % len(templates)], drawn(rng, symbols, lengths), combination)
        for index, combination in enumerate(rng.permutation(pool)[: lessons.hard].tolist())
    ]
    return _table(rows).assign(difficulty=kind)


def _reordered(template: str) -> list[str]:
    fields, between = _FIELD.findall(template), _FIELD.split(template)
    if len(fields) < 2:
        raise UsageError("To reorder fields, data.hard needs two or more written as name={name}.")
    orders = itertools.islice(itertools.permutations(fields), 1, 120)
    return ["".join(itertools.chain(*zip(between, (*order, ""), strict=True))) for order in orders]


def _written(rule: Rule, template: str, symbol: str, combination: int) -> tuple[str, str]:
    values = {rule.answer: rule.prefix + symbol}
    for name, own in rule.others.items():
        combination, index = divmod(combination, len(own))
        values[name] = str(own[index])
    return template.format(**values), values[rule.answer]


def _table(rows: Sequence[tuple[str, str]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["prompt", "answer"])
