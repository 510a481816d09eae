"""A Foundation's curriculum, or a fork's examples with the leakage checks that they passed."""

import pandas as pd

from common.study import Generated, Split, UsageError
from owner_field.curriculum import curriculum_rows
from owner_field.examples import NEVER_COPIED, extrapolates, rule_examples, square_examples
from owner_field.leakage import TESTS, check_owners, check_prompts
from owner_field.recipe import Curriculum, Lessons
from owner_field.rules import MAX_ANSWER, MAX_PROMPT


def generate(data: Curriculum | Lessons) -> Generated:
    curriculum = curriculum_rows(data if isinstance(data, Curriculum) else data.curriculum)
    rows = curriculum.drop(columns="retained")
    retention = {"retention": Split(rows[curriculum["retained"]])}
    if isinstance(data, Curriculum):
        return Generated({"train": Split(rows), **retention})

    splits = square_examples(data) if data.squares else rule_examples(data)
    for examples in splits.values():
        _check_lengths(examples)
    check_prompts(splits, curriculum)
    if not data.squares:
        owners = [answer for name in TESTS if name in splits for answer in splits[name]["answer"]]
        taught = {
            "an acquisition example": splits["acquisition"],
            "the Foundation's curriculum": rows,
        }
        new_bytes = "".join(NEVER_COPIED.values()) if data.hard else ""
        check_owners([*owners, *new_bytes], taught)
    if data.replay:
        splits["replay"] = rows[~curriculum["retained"]]
    return Generated(
        {
            name: Split(examples, ("answer",) if name in TESTS else ())
            for name, examples in splits.items()
        }
        | retention,
        {"extrapolation": extrapolates(data)} if data.squares else {},
    )


def _check_lengths(rows: pd.DataFrame) -> None:
    for column, limit in (("prompt", MAX_PROMPT), ("answer", MAX_ANSWER)):
        longest = max(rows[column].tolist(), key=lambda text: len(text.encode()))
        if len(longest.encode()) > limit:
            raise UsageError(f"The {column} {longest!r} is longer than the limit of {limit} bytes.")
