"""The study's `generate`: the parent's data, the expert's data, or a graph's questions."""

import pandas as pd

from common.study import Generated, Split, digest
from peer_experts.data.conversations import conversation_rows
from peer_experts.data.leakage import check_unseen
from peer_experts.data.lessons import narrative_rows, paraphrase_rows, question_rows
from peer_experts.data.people import directory
from peer_experts.data.questions import LABELS, question_splits
from peer_experts.data.skills import skill_rows
from peer_experts.recipe import EvaluationData, ExpertData, Practice, PracticeSize


def generate(data: Practice | ExpertData | EvaluationData) -> Generated:
    if isinstance(data, Practice):
        return Generated(_unsealed(_practice(data, "practice", data)))
    if isinstance(data, ExpertData):
        facts = directory(data)
        lessons = {
            "questions": question_rows(data.name, facts),
            "narratives": narrative_rows(data.name, facts),
        }
        if data.paraphrases:
            paraphrases = paraphrase_rows(data.name, facts, data.paraphrases)
            lessons["questions"] = pd.concat([lessons["questions"], paraphrases], ignore_index=True)
        return Generated(_unsealed(lessons | _practice(data.practice, "practice", data.replayed)))

    splits, facts = question_splits(data), directory(data.directory)
    final = splits.pop("final")
    trained = question_rows(data.directory.name, facts)["prompt"]
    check_unseen(
        final["question"], pd.concat([trained, *(rows["question"] for rows in splits.values())])
    )
    splits["people"] = facts.index.to_frame(name="name")
    splits |= _practice(data.practice, "retained", data.retained)
    # Stages before the final get only the hash of its questions, for the graph's record.
    sealed = {"final": Split(final, LABELS)} if data.with_final else {}
    evidence = {
        "final": digest(final["question"].tolist()),
        "spends": sorted(digest(wording)[:16] for wording in set(final["wording"])),
    }
    return Generated(_unsealed(splits) | sealed, evidence)


def _practice(practice: Practice, purpose: str, size: PracticeSize) -> dict[str, pd.DataFrame]:
    return {
        "skills": skill_rows(practice.seed, purpose, size.skill_sets),
        "conversations": conversation_rows(practice, purpose, size.conversations),
    }


def _unsealed(splits: dict[str, pd.DataFrame]) -> dict[str, Split]:
    return {name: Split(rows) for name, rows in splits.items()}
