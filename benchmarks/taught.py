"""How long a taught graph takes to start and to answer, and how many of its answers are right.

    python -m benchmarks.taught outputs/taught/facts facts.csv

The questions use the table's own headings, so this scores the expert, and hardly the interpreter.
"""

import argparse
import statistics
import time
from functools import partial
from pathlib import Path

import pandas as pd
from joblib import cpu_count

from benchmarks.timing import seconds
from peer_experts.data.lessons import answer_value
from peer_experts.owners import Owners

WORDINGS = ("What is the {field} of {name}?", "Please tell me {name}'s {field}.")
ALONE, TOGETHER = 6, 24  # questions that are asked one at a time, and in one list


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path)
    parser.add_argument("table", type=Path, help="a plain CSV, with the names first")
    options = parser.parse_args()
    table = pd.read_csv(options.table, index_col=0, dtype=str)
    facts = table.stack().dropna().sample(ALONE + TOGETHER, random_state=0)
    questions = [
        WORDINGS[number % len(WORDINGS)].format(name=name, field=field)
        for number, (name, field) in enumerate(facts.index)
    ]
    started = time.perf_counter()
    with Owners(options.graph, threads=cpu_count()) as owners:
        owners.answer(questions[-1:])
        print(f"Start and first answer: {time.perf_counter() - started:.1f} s")
        alone = [seconds(partial(owners.answer, [question])) for question in questions[:ALONE]]
        print(
            f"One at a time: {statistics.median(alone):.1f} s ({min(alone):.1f}–{max(alone):.1f})"
        )
        started = time.perf_counter()
        answers = owners.answer(questions[ALONE:])
        print(f"In a list: {(time.perf_counter() - started) / TOGETHER:.2f} s each")
    pairs = zip(answers, facts.iloc[ALONE:], strict=True)
    right = sum(answer_value(answer.text) == value for answer, value in pairs)
    declined = sum(answer.route == "declined" for answer in answers)
    print(f"{right} of {TOGETHER} are right, and {declined} were declined")


if __name__ == "__main__":
    main()
