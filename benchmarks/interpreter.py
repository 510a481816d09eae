"""How often the matching interpreter picks the right column, whichever columns a table lacks.

    python -m benchmarks.interpreter questions.tsv --leave-out 4

The file has the columns `field` and `wording`, in which `{name}` stands for the name, and perhaps
`also_right`, `name` and `table`. The output has a row for every table and choice of fields to leave
out. `--encoder` and `--words` score a cheap baseline in place of the interpreter.
"""

import argparse
import hashlib
import itertools
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import pandas as pd
import torch

from common.fit import has_native_bf16, keep_freed_memory
from peer_experts.cli import INTERPRETER
from peer_experts.llama.pretrained import Pretrained
from peer_experts.protocol.baselines import sentence_encoder
from peer_experts.recipe import MATCHING
from peer_experts.serving.directory import Directory, masked
from peer_experts.serving.graph import GraphWeights
from peer_experts.serving.matching import ColumnMatcher, best_fit, heading_words
from peer_experts.serving.subject import SUBJECT, copied_subjects, relation_in

NAMES = ("Mirela Brannock", "Orla Vantree", "Desh Kaur", "Anton de Wilde", "Yuna Takemori")
WRONG_ALLOWED = 0.03
Chooser = Callable[[Sequence[str]], pd.Series]  # from a table's fields to each question's column


def matcher_factory(model: Pretrained) -> Callable[[Sequence[str]], ColumnMatcher]:
    dtype = torch.bfloat16 if has_native_bf16("cpu") else torch.float32
    network = GraphWeights.untuned(model, dtype).unsharded("cpu")
    return lambda fields: ColumnMatcher(network, model.chat, {field: field for field in fields})


def read(rows: pd.DataFrame, matcher: ColumnMatcher) -> pd.DataFrame:
    """Add whether each question's name was `found`, its `property`, and every column's `fits`."""
    names = [*rows.get("name", itertools.islice(itertools.cycle(NAMES), len(rows)))]
    directory = Directory(
        name="", fields=(), setting=MATCHING, answer_tokens=0, roster=dict.fromkeys(names, ())
    )
    questions = [  # Every other name is typed in lower case.
        wording.replace("{name}", name.lower() if index % 2 else name)
        for index, (wording, name) in enumerate(zip(rows["wording"], names, strict=True))
    ]
    subjects = copied_subjects(matcher.subjects, directory, questions)
    wordings = [masked(*pair, SUBJECT) for pair in zip(questions, names, strict=True)]
    properties = matcher.properties(wordings)
    fits = matcher.fits(properties)
    return rows.assign(
        subject=[subjects[question] for question in questions],
        found=[  # One that names a relation counts as declined, which is the worst case.
            directory.person(subjects[q], q) is not None and not relation_in(wording)
            for q, wording in zip(questions, wordings, strict=True)
        ],
        property=[properties[wording] for wording in wordings],
        fits=[fits[wording] for wording in wordings],
    )


def by_choice(rows: pd.DataFrame, choose: Chooser, leave_out: int) -> pd.DataFrame:
    """The share of answerable questions that are right, and of all that get a wrong column."""
    scores, fields = [], rows["field"].unique().tolist()
    for absent in itertools.combinations(fields, leave_out):
        kept = [field for field in fields if field not in absent]
        chosen = choose(kept)
        right = (chosen == rows["field"]) | (chosen == rows.get("also_right", ""))
        answerable, wrong = rows["field"].isin(kept), chosen.notna() & ~right
        scores.append(("; ".join(absent), answerable.sum(), right[answerable].mean(), wrong.mean()))
    return pd.DataFrame(scores, columns=["left_out", "answerable", "right", "wrong"])


def matched(rows: pd.DataFrame, matcher: ColumnMatcher, kept: Sequence[str]) -> pd.Series:
    chosen = [
        matcher.named_by(name, kept) or best_fit({f: fits[f] for f in kept if f in fits})
        for name, fits in zip(rows["property"], rows["fits"], strict=True)
    ]
    return pd.Series(chosen, rows.index).where(rows["found"])


def mentioned(rows: pd.DataFrame, kept: Sequence[str]) -> pd.Series:
    """The first column whose heading's last word is in the question."""
    words = heading_words({field: field for field in kept})
    return rows["wording"].map(
        lambda wording: next((f for f in kept if words[f].split()[-1] in wording.lower()), None)
    )


def encoder_scores(rows: pd.DataFrame, model: Pretrained, leave_out: int) -> pd.DataFrame:
    """Take the nearest heading, if its cosine reaches a threshold.

    To favour this baseline, the threshold is the best for these very questions: the lowest at
    which the mean share of wrong columns is allowed.
    """
    encode, fields = sentence_encoder(model.folder), rows["field"].unique().tolist()
    questions = encode(rows["wording"].str.replace("{name}", SUBJECT).tolist())
    headings = encode([f"what is the {field} of {SUBJECT}" for field in fields])
    cosines = pd.DataFrame(questions @ headings.T, rows.index, fields)

    def nearest(threshold: float, kept: Sequence[str]) -> pd.Series:
        return cosines[kept].idxmax(axis=1).where(cosines[kept].max(axis=1) >= threshold)

    tried = (by_choice(rows, partial(nearest, step / 100), leave_out) for step in range(30, 102))
    return next(scores for scores in tried if scores["wrong"].mean() <= WRONG_ALLOWED)


def in_first_half(wording: str) -> bool:
    return hashlib.sha256(wording.encode()).digest()[0] % 2 == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", type=Path)
    parser.add_argument("--leave-out", type=int, default=4)
    parser.add_argument("--interpreter", default=INTERPRETER)
    parser.add_argument("--encoder", help="such as sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--words", action="store_true", help="look for a word of each heading")
    parser.add_argument("--out", type=Path, default=Path("outputs/interpreter"))
    parser.add_argument(
        "--tuned-on", nargs="*", default=(), help="fields whose first half of wordings is skipped"
    )
    options = parser.parse_args()
    keep_freed_memory()
    rows = pd.read_csv(options.questions, sep="\t", keep_default_na=False, quoting=3)
    rows = rows[~(rows["field"].isin(options.tuned_on) & rows["wording"].map(in_first_half))]
    options.out.mkdir(parents=True, exist_ok=True)
    new_matcher = cache(lambda: matcher_factory(Pretrained(options.interpreter)))
    by_table = {}
    for table, some in rows.groupby(rows.get("table", lambda _: options.questions.stem)):
        if options.encoder:
            by_table[table] = encoder_scores(some, Pretrained(options.encoder), options.leave_out)
        elif options.words:
            by_table[table] = by_choice(some, partial(mentioned, some), options.leave_out)
        else:
            matcher = new_matcher()(some["field"].unique().tolist())
            found = read(some, matcher)
            found.to_json(options.out / f"{table}.json", orient="records", indent=1)
            by_table[table] = by_choice(found, partial(matched, found, matcher), options.leave_out)
    scores = pd.concat(by_table, names=["table"]).reset_index("table")
    scores.to_csv(options.out / "choices.csv", index=False, float_format="%.4f")
    print(f"{len(rows):,} questions, {len(scores)} choices, written to {options.out}")
    print(scores[["right", "wrong"]].agg(["mean", "min", "max"]).round(5))


if __name__ == "__main__":
    main()
