"""The checks that run on a fork's examples before training. They ignore case and spacing."""

from collections.abc import Collection, Mapping

import pandas as pd

from common.study import leak, normalised

TESTS = ("hidden", "hard")


def check_prompts(splits: Mapping[str, pd.DataFrame], curriculum: pd.DataFrame) -> None:
    """Refuse a prompt that occurs twice, whether in the splits or also in the curriculum."""
    seen = dict.fromkeys(
        map(normalised, curriculum["prompt"].tolist()), "the Foundation's curriculum"
    )
    for name in ("acquisition", *TESTS):
        for prompt in splits[name]["prompt"].tolist() if name in splits else ():
            if where := seen.get(normalised(prompt)):
                place = (
                    f"twice in '{name}'" if where == f"'{name}'" else f"in '{name}' and in {where}"
                )
                raise leak(f"{prompt!r} stands {place}")
            seen[normalised(prompt)] = f"'{name}'"


def check_owners(owners: Collection[str], taught: Mapping[str, pd.DataFrame]) -> None:
    """Refuse a hidden owner that occurs anywhere in the training text."""
    for name, rows in taught.items():
        lines = map(normalised, (rows["prompt"] + "\0" + rows["answer"]).tolist())
        corpus = "\0".join(lines)
        for owner in dict.fromkeys(owners):
            if normalised(owner) in corpus:
                raise leak(f"the hidden answer {owner!r} stands in {name}")
