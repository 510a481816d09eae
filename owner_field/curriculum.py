"""What a Foundation is trained on: four families of task, each a short prompt and its answer.

    copy, of a word    Copy dhba.                       dhba
    copy, of a field   kd=x7Q; pe=Ab_3; u=9. Get pe.    Ab_3
    last               Last of dhba.                    a
    member             Is c in dhba.                    no
    add                Add 3 and 9.                     12

Only the copy family draws from the curriculum's alphabet. The others use eight lower-case letters.
"""

import functools
import string
from collections.abc import Sequence

import numpy as np
import pandas as pd

from common.study import stream
from owner_field.recipe import Curriculum

LETTERS = "abcdefgh"
FAMILIES = ("copy", "last", "member", "add")
RETAINED = 3  # retention items from each family
# The least and the most bytes in a word, a key and a value, and fields in a record.
WORD, KEY, VALUE, FIELDS = (3, 6), (2, 6), (1, 14), (2, 3)
Row = tuple[str, str]


def random_word(rng: np.random.Generator, alphabet: Sequence[str], lengths: tuple[int, int]) -> str:
    length = rng.integers(lengths[0], lengths[1] + 1)
    return "".join(alphabet[index] for index in rng.integers(len(alphabet), size=length).tolist())


@functools.lru_cache(maxsize=4)
def curriculum_rows(curriculum: Curriculum) -> pd.DataFrame:
    """The curriculum without repeats. `retained` marks the retention items, never replayed."""
    rows = []
    for family in FAMILIES:
        rng = stream(curriculum.seed, "curriculum", family)
        answers = dict(_example(rng, family, curriculum) for _ in range(curriculum.examples))
        rows += [(*row, family, index < RETAINED) for index, row in enumerate(answers.items())]
    return pd.DataFrame(rows, columns=["prompt", "answer", "family", "retained"])


def _example(rng: np.random.Generator, family: str, curriculum: Curriculum) -> Row:
    if family == "copy" and curriculum.copy_family == "field":
        return _field_example(rng, curriculum.copy_alphabet)
    if family == "add":
        a, b = rng.integers(10, size=2).tolist()
        return f"Add {a} and {b}.", str(a + b)
    word = random_word(rng, curriculum.copy_alphabet if family == "copy" else LETTERS, WORD)
    if family == "member":
        letter = random_word(rng, LETTERS, (1, 1))
        return f"Is {letter} in {word}.", "yes" if letter in word else "no"
    return (f"Copy {word}.", word) if family == "copy" else (f"Last of {word}.", word[-1])


def _field_example(rng: np.random.Generator, alphabet: str) -> Row:
    # Half of the records reuse a few bytes, so that the last byte alone cannot say what comes next.
    symbols = random_word(rng, alphabet, (10, 10)) if rng.random() < 0.5 else alphabet
    count = rng.integers(FIELDS[0], FIELDS[1] + 1)
    record = {
        random_word(rng, string.ascii_lowercase, KEY): random_word(rng, symbols, VALUE)
        for _ in range(count)
    }
    key = [*record][rng.integers(len(record))]
    return f"{'; '.join(map('='.join, record.items()))}. Get {key}.", record[key]
