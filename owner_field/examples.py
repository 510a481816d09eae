"""A fork's examples, split by split.

acquisition   the training examples
hidden        the sealed test: new owners, in new combinations of the other fields
hard          a sealed test with longer owners, reordered fields or new bytes
inspected     unsealed examples with development owners, for probes and patching
"""

import itertools
import re
from collections.abc import Sequence

import pandas as pd

from common.study import UsageError, stream
from owner_field.curriculum import random_word
from owner_field.recipe import Lessons
from owner_field.rules import HIDDEN_EXAMPLES, Rule

MAX_COMBINATIONS = 50_000  # of the other fields, drawn for one dataset
FOLDS = 4  # in a probe's cross-validation
LONGER = (3, 8)  # the least and the most symbols in a longer owner
# No curriculum and no training example holds any of these bytes.
NEVER_COPIED = {"hidden": "#$%&*+<>", "development": "!?@^~|[]"}
DIFFICULTIES = ("longer", "reordered", "new_bytes", "all_three")
_FIELD = re.compile(r"\w+=\{\w+\}")


def _test_name(lessons: Lessons) -> str:
    """Which symbols or numbers are tested: the hidden ones, or those for development."""
    return "development" if lessons.is_development else "hidden"


def square_examples(lessons: Lessons) -> dict[str, pd.DataFrame]:
    assert lessons.squares is not None
    ranges = {
        "acquisition": lessons.squares.train.values[: lessons.coverage],
        "hidden": getattr(lessons.squares, _test_name(lessons)).values,
    }
    return {
        name: _table([(f"Square {n}. Return only the number.", str(n * n)) for n in numbers])
        for name, numbers in ranges.items()
    }


def extrapolates(lessons: Lessons) -> bool:
    """Whether every tested number lies outside the range of those that are taught."""
    assert lessons.squares is not None
    taught = lessons.squares.train.values[: lessons.coverage]
    tested = getattr(lessons.squares, _test_name(lessons)).values
    return not any(min(taught) <= number <= max(taught) for number in tested)


def rule_examples(lessons: Lessons) -> dict[str, pd.DataFrame]:
    """The splits of a rule.

    The training examples of a smaller coverage are the first of a larger one, and every coverage
    has the same hidden examples.
    """
    rule, rng = lessons.rule, stream(lessons.seed, "combinations")
    pool = rng.choice(
        min(rule.combinations, 2**62), min(rule.combinations, MAX_COMBINATIONS), replace=False
    ).tolist()
    reserved, taught = pool[: rule.reserved], pool[rule.reserved :]
    tested = getattr(rule.symbols, _test_name(lessons))
    splits = {
        "acquisition": _examples(rule, rule.symbols.train, taught, lessons.coverage),
        "hidden": _examples(rule, tested, reserved, HIDDEN_EXAMPLES),
    }
    if lessons.inspected:
        rows = _examples(rule, tested, taught[::-1], lessons.inspected).drop_duplicates()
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
        splits["hard"] = pd.concat(_hard_examples(lessons, kind, taught) for kind in DIFFICULTIES)
    return splits


def _examples(rule: Rule, symbols: Sequence[str], pool: Sequence[int], count: int) -> pd.DataFrame:
    """`count` examples that cycle through the symbols, each on its own stretch of the `pool`."""
    stride = max(1, len(pool) // len(symbols))
    turns = (divmod(index, len(symbols)) for index in range(count))
    return _table(
        [
            _example(rule, rule.template, symbols[turn], pool[(turn * stride + lap) % len(pool)])
            for lap, turn in turns
        ]
    )


def _hard_examples(lessons: Lessons, kind: str, pool: Sequence[int]) -> pd.DataFrame:
    rule, rng = lessons.rule, stream(lessons.seed, "hard", kind)
    symbols = getattr(rule.symbols, _test_name(lessons))
    if kind in ("new_bytes", "all_three"):
        symbols = NEVER_COPIED[_test_name(lessons)]
    lengths = LONGER if kind in ("longer", "all_three") else (1, 1)
    templates = _reordered(rule.template) if kind in ("reordered", "all_three") else [rule.template]
    rows = [
        _example(
            rule, templates[index % len(templates)], random_word(rng, symbols, lengths), combination
        )
        for index, combination in enumerate(rng.permutation(pool)[: lessons.hard].tolist())
    ]
    return _table(rows).assign(difficulty=kind)


def _reordered(template: str) -> list[str]:
    """The template with its fields in other orders."""
    fields, between = _FIELD.findall(template), _FIELD.split(template)
    if len(fields) < 2:
        raise UsageError("To reorder fields, data.hard needs two or more written as name={name}.")
    orders = itertools.islice(itertools.permutations(fields), 1, 120)
    return ["".join(itertools.chain(*zip(between, (*order, ""), strict=True))) for order in orders]


def _example(rule: Rule, template: str, symbol: str, combination: int) -> tuple[str, str]:
    """A prompt and its answer. `combination` numbers the values of the other fields."""
    values = {rule.answer: rule.prefix + symbol}
    for name, choices in rule.others.items():
        combination, index = divmod(combination, len(choices))
        values[name] = str(choices[index])
    return template.format(**values), values[rule.answer]


def _table(rows: Sequence[tuple[str, str]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=["prompt", "answer"])
