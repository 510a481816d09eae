"""The parent's four skills, each a question about the same five JSON records.

[{"id": "oak", "status": "open", "amount": 42}, ...]
What is the amount of oak?             {"answer": 42}
List the ids whose status is open.     {"answer": ["oak", "fig"]}
What is the total of all amounts?      {"answer": 187}
List the two ids with the most ...     {"answer": ["elm", "oak"]}
"""

import json

import numpy as np
import pandas as pd

from common.study import stream
from peer_experts.data.lessons import as_answer

IDS = (
    "oak fig elm ash fir bay pine lime pear plum rose reed moss fern sage mint corn rice bean kale"
)
STATUSES = ("open", "paid", "late")
RECORDS = 5


def skill_rows(seed: int, purpose: str, sets: int) -> pd.DataFrame:
    """Four consecutive rows, one for each skill, for each of `sets` sets of records."""
    rng = stream(seed, "skills", purpose)
    rows = [row for _ in range(sets) for row in _skill_set(rng)]
    return pd.DataFrame(rows, columns=["skill", "prompt", "answer"])


def _skill_set(rng: np.random.Generator) -> list[tuple[str, str, str]]:
    ids = rng.choice(IDS.split(), RECORDS, replace=False).tolist()
    status = dict(zip(ids, rng.choice(STATUSES, RECORDS).tolist(), strict=True))
    amount = dict(zip(ids, (1 + rng.choice(60, RECORDS, replace=False)).tolist(), strict=True))
    records = json.dumps([{"id": i, "status": status[i], "amount": amount[i]} for i in ids])
    one, other = rng.choice(ids, 2).tolist()
    questions = {
        "look_up": (f"What is the amount of {one}?", amount[one]),
        "filter": (
            f"List the ids whose status is {status[other]}.",
            [i for i in ids if status[i] == status[other]],
        ),
        "total": ("What is the total of all amounts?", sum(amount.values())),
        "top_two": (
            "List the two ids with the largest amounts.",
            sorted(ids, key=lambda i: -amount[i])[:2],
        ),
    }
    return [(skill, f"{records}\n{q}", as_answer(a)) for skill, (q, a) in questions.items()]
