"""Read one of SCAN's splits, and hold out some training commands for validation."""

import re
from pathlib import Path

import pandas as pd

from common.study import Generated, Split, UsageError, stream

WORDS = r"([^:\x00-\x1f\ufffd]+)"  # no colon, no control character and no undecodable byte


def read(path):
    rows = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").split("\n"), 1):
        if match := re.fullmatch(f"IN: {WORDS} OUT: {WORDS}", " ".join(line.split())):
            rows.append(match.groups())
        elif line.strip():
            raise UsageError(f"{path}, line {number}, is not 'IN: <words> OUT: <words>' in UTF-8.")
    if not rows:
        raise UsageError(f"{path} holds no commands.")
    return pd.DataFrame(rows, columns=["command", "actions"])


def generate(data):
    files = sorted(Path(data.folder).rglob("tasks_train_*.txt"))
    splits = {path.stem.removeprefix("tasks_train_"): path for path in files}
    if not (path := splits.get(data.split) or splits.get(f"addprim_{data.split}")):
        raise UsageError(f"{data.folder} has no split '{data.split}'. Its splits: {[*splits]}.")
    train, test = read(path), read(path.with_name(path.name.replace("train", "test", 1)))
    # Repeated and one-word commands are the only lessons on a primitive, so they stay in training.
    free = train[~train.command.duplicated(keep=False) & train.command.str.contains(" ")]
    held = free.sample(max(1, int(data.validation * len(free))), random_state=stream(data.seed))
    tables = {"train": Split(train.drop(held.index)), "validation": Split(held)}
    return Generated(tables | {"test": Split(test, sealed=("actions",))})


def lexicon_of(train):
    """The action of each verb, from the one-word commands: {"jump": "I_JUMP", ...}."""
    return {c: a for c, a in zip(train.command, train.actions, strict=True) if " " not in c + a}


def renamed(text, names):
    return " ".join(names.get(word, word) for word in text.split())
