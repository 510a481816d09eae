"""Reading a user's conversations from JSON Lines."""

import json
from pathlib import Path
from typing import Any

from common.study import InputFile, UsageError

MAX_CHARACTERS = 8_000  # of one conversation
RETAINED_ONE_IN = 4  # A quarter of a file's conversations are kept for the retention check.
Row = tuple[str, str, str]  # the earlier turns as JSON, the last user turn, and the reply


def read_conversations(file: InputFile) -> list[Row]:
    content = Path(file).read_bytes()
    try:
        lines = content.decode("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise UsageError(f"{file.path} is not UTF-8 text. Save it as UTF-8.") from None
    rows = [_row(line, f"{file.path}, line {n}") for n, line in enumerate(lines, 1) if line.strip()]
    if len(rows) < RETAINED_ONE_IN:
        raise UsageError(f"{file.path} has {len(rows)} conversations, and needs {RETAINED_ONE_IN}.")
    return rows


def _row(line: str, where: str) -> Row:
    try:
        turns: list[dict[str, Any]] = [
            {"role": turn["role"].lower(), "content": turn["content"].strip()}
            for turn in json.loads(line)["messages"]
        ]
        *context, question, reply = turns
    except ValueError, KeyError, TypeError, AttributeError:
        raise UsageError(
            f'{where}: each line should be {{"messages": [{{"role": ..., "content": ...}}, ...]}}, '
            "with two messages or more."
        ) from None
    if (question["role"], reply["role"]) != ("user", "assistant"):
        raise UsageError(f"{where}: it should end with a user's message and the assistant's.")
    if sum(len(turn["content"]) for turn in turns) > MAX_CHARACTERS:
        raise UsageError(f"{where}: it is longer than the limit of {MAX_CHARACTERS:,} characters.")
    return json.dumps(context, ensure_ascii=False), question["content"], reply["content"]
