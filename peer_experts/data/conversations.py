"""Conversations to replay: from a user's file, or from a small generator.

A row holds the earlier turns as JSON (`context`), the last user turn and the reply to it.
"""

import json

import numpy as np
import pandas as pd

from common.study import stream
from peer_experts.data.conversation_file import RETAINED_ONE_IN, Row, read_conversations
from peer_experts.recipe import Practice

COLUMNS = ["context", "prompt", "answer"]
TASKS = (
    "clean the kitchen,write a report,pack for a trip,study for an exam,fix a bicycle,"
    "plan a party,sort old photos,paint a fence,prepare a talk,cook for guests,tidy the garage,"
    "answer my letters,learn a poem,repot the plants,make a budget,wash the windows"
)
DAYS = "Monday,Tuesday,Wednesday,Thursday,Friday,Saturday,Sunday"
PEOPLE = "neighbour,colleague,cousin,landlord,coach,aunt,friend,manager"


def conversation_rows(practice: Practice, purpose: str, count: int) -> pd.DataFrame:
    """At most `count` conversations for `purpose`, which is `practice` or `retained`."""
    if practice.file is None:
        rng = stream(practice.seed, "conversations", purpose)
        return pd.DataFrame([_generated(rng) for _ in range(count)], columns=COLUMNS)
    rows = pd.DataFrame(read_conversations(practice.file), columns=COLUMNS)
    rows = rows.iloc[stream(practice.seed, "conversations").permutation(len(rows))]
    cut = len(rows) // RETAINED_ONE_IN
    return (rows[:cut] if purpose == "retained" else rows[cut:]).head(count)


def _generated(rng: np.random.Generator) -> Row:
    task, day, person = (str(rng.choice(words.split(","))) for words in (TASKS, DAYS, PEOPLE))
    minutes, extra_minutes = (5 * rng.integers(2, 12, size=2)).tolist()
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
            f"What if I had {extra_minutes} minutes more?",
            f"Then you have {minutes + extra_minutes} minutes, so take a short break halfway.",
        ),
    ]
    context, prompt, answer = kinds[rng.integers(len(kinds))]
    return json.dumps(context), prompt, answer
