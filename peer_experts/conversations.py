"""Conversations to replay: from a user's file, or from a small generator.

A row holds the earlier turns as JSON (`context`), the last user turn and the reply to it.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from common.errors import UsageError
from common.seeds import stream
from common.store.files import content_hash
from peer_experts.recipe import ConversationFile, Practice

COLUMNS = ["context", "prompt", "answer"]
MAX_CHARACTERS = 8_000  # of one conversation
RETAINED_SHARE = 4  # one in so many of a file's conversations is kept for the retention check
TASKS = (
    "clean the kitchen,write a report,pack for a trip,study for an exam,fix a bicycle,"
    "plan a party,sort old photos,paint a fence,prepare a talk,cook for guests,tidy the garage,"
    "answer my letters,learn a poem,repot the plants,make a budget,wash the windows"
)
DAYS = "Monday,Tuesday,Wednesday,Thursday,Friday,Saturday,Sunday"
PEOPLE = "neighbour,colleague,cousin,landlord,coach,aunt,friend,manager"
Row = tuple[str, str, str]


def conversation_rows(practice: Practice, purpose: str, count: int) -> pd.DataFrame:
    """At most `count` for the `purpose`, which is `practice` or `retained`."""
    if practice.file is None:
        rng = stream(practice.seed, "conversations", purpose)
        return pd.DataFrame([_generated(rng) for _ in range(count)], columns=COLUMNS)
    rows = pd.DataFrame(_read(practice.file), columns=COLUMNS)
    rows = rows.iloc[stream(practice.seed, "conversations").permutation(len(rows))]
    cut = len(rows) // RETAINED_SHARE
    return (rows[:cut] if purpose == "retained" else rows[cut:]).head(count)


def _generated(rng: np.random.Generator) -> Row:
    task, day, person = (str(rng.choice(words.split(","))) for words in (TASKS, DAYS, PEOPLE))
    minutes, more = (5 * rng.integers(2, 12, size=2)).tolist()
    advice = (
        f"I have {minutes} minutes to {task} on {day}. Any advice?",
        f"Pick the most important part, set a timer for {minutes} minutes, and start with that.",
    )
    kinds = [
        ([], *advice),
        (
            [],
            f"Ask my {person} politely to help me {task} on {day}.",
            f"Hello! Could you spare some time on {day} to help me {task}? Thank you.",
        ),
        (
            [],
            f"Thank my {person} for the {minutes} minutes spent helping me {task}.",
            f"Thank you so much for giving me {minutes} minutes. It made all the difference.",
        ),
        (
            [{"role": "user", "content": advice[0]}, {"role": "assistant", "content": advice[1]}],
            f"What if I had {more} minutes more?",
            f"Then you have {minutes + more} minutes, so take a short break halfway.",
        ),
    ]
    context, prompt, answer = kinds[rng.integers(len(kinds))]
    return json.dumps(context), prompt, answer


def _read(file: ConversationFile) -> list[Row]:
    content = Path(file.path).expanduser().read_bytes()
    if content_hash(content) != file.sha256:
        raise UsageError(f"{file.path} has changed since the command started. Run it again.")
    try:
        lines = content.decode("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise UsageError(f"{file.path} is not UTF-8 text. Save it as UTF-8.") from None
    rows = [_row(line, f"{file.path}, line {n}") for n, line in enumerate(lines, 1) if line.strip()]
    if len(rows) < RETAINED_SHARE:
        raise UsageError(f"{file.path} has {len(rows)} conversations, and needs {RETAINED_SHARE}.")
    return rows


def _row(line: str, where: str) -> Row:
    try:
        turns: list[dict[str, Any]] = [
            {"role": turn["role"].lower(), "content": turn["content"].strip()}
            for turn in json.loads(line)["messages"]
        ]
        *context, question, reply = turns
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(
            f'{where}: each line should be {{"messages": [{{"role": ..., "content": ...}}, ...]}}, '
            "with two messages or more."
        ) from None
    if (question["role"], reply["role"]) != ("user", "assistant"):
        raise UsageError(f"{where}: it should end with a user's message and the assistant's.")
    if sum(len(turn["content"]) for turn in turns) > MAX_CHARACTERS:
        raise UsageError(f"{where}: it is longer than the limit of {MAX_CHARACTERS:,} characters.")
    return json.dumps(context, ensure_ascii=False), question["content"], reply["content"]
