"""The parent's practice, the expert's lessons, or the questions that a graph is asked."""

import pandas as pd

from common.study import Generated, Split, digest
from peer_experts.conversations import conversation_rows
from peer_experts.leakage import check_unseen
from peer_experts.lessons import narrative_rows, question_rows
from peer_experts.people import directory
from peer_experts.questions import LABELS, question_splits
from peer_experts.recipe import Amounts, Lessons, Practice, Questions
from peer_experts.skills import skill_rows


def generate(data: Practice | Lessons | Questions) -> Generated:
    if isinstance(data, Practice):
        return Generated(_open(_practice(data, "practice", data)))
    if isinstance(data, Lessons):
        facts = directory(data)
        lessons = {
            "questions": question_rows(data.name, facts),
            "narratives": narrative_rows(data.name, facts),
        }
        return Generated(_open(lessons | _practice(data.practice, "practice", data.replayed)))

    splits, facts = question_splits(data), directory(data.directory)
    final = splits.pop("final")
    trained = question_rows(data.directory.name, facts)["prompt"]
    check_unseen(final["question"], pd.concat([trained, *(s["question"] for s in splits.values())]))
    splits["people"] = facts.index.to_frame(name="name")
    splits |= _practice(data.practice, "retained", data.retained)
    # Stages before the final get only a hash of it, which the prepared record binds.
    sealed = {"final": Split(final, LABELS)} if data.with_final else {}
    evidence = {
        "final": digest(final["question"].tolist()),
        "spends": sorted(digest(wording)[:16] for wording in set(final["wording"])),
    }
    return Generated(_open(splits) | sealed, evidence)


def _practice(practice: Practice, purpose: str, amounts: Amounts) -> dict[str, pd.DataFrame]:
    return {
        "skills": skill_rows(practice.seed, purpose, amounts.skill_sets),
        "conversations": conversation_rows(practice, purpose, amounts.conversations),
    }


def _open(splits: dict[str, pd.DataFrame]) -> dict[str, Split]:
    return {name: Split(rows) for name, rows in splits.items()}
