"""Recording a model's answers at set steps of training.

Answers to sealed splits are recorded too, but only `analyse` can score them.
"""

import json
from collections.abc import Collection
from typing import Any

import pandas as pd

from common.fit import MemberCallback
from common.study import Dataset, Workspace
from owner_field.model import ByteDecoder

SCORED = ("acquisition", "retention", "hidden", "hard")
ANSWERS_FILE = "answers.json"  # in the run's folder


def scored_examples(data: Dataset) -> pd.DataFrame:
    """The examples of every scored split. The column `answer` is empty in the sealed splits."""
    present = [split for split in SCORED if split in data.manifest["splits"]]
    return pd.concat([data.read(split).assign(split=split) for split in present], ignore_index=True)


def recorded_answers(workspace: Workspace) -> dict[int, list[str]]:
    """The answers that `AnswerRecorder` stored, by step, in the order of `scored_examples`."""
    by_step = json.loads(workspace.read(ANSWERS_FILE))
    return {int(step): answers for step, answers in by_step.items()}


class AnswerRecorder(MemberCallback):
    """Answers the scored examples at step 0 and at each of `steps`, and stores the answers."""

    def __init__(
        self, data: Dataset, steps: Collection[int], untrained: ByteDecoder, workspace: Workspace
    ) -> None:
        self.examples, self.steps, self.workspace = scored_examples(data), steps, workspace
        self.answers = {0: untrained.answer(self.examples["prompt"].tolist())}

    def validate(self, step: int, model: Any) -> dict[str, float]:
        if step not in self.steps:
            return {}
        self.answers[step] = model.answer(self.examples["prompt"].tolist())
        unsealed = self.examples.assign(given=self.answers[step]).dropna(subset="answer")
        accuracies = (unsealed["given"] == unsealed["answer"]).groupby(unsealed["split"]).mean()
        return {f"score/{split}": float(accuracy) for split, accuracy in accuracies.items()}

    def conclude(self, model: Any) -> dict[str, Any]:
        self.workspace.keep(ANSWERS_FILE, lambda path: path.write_text(json.dumps(self.answers)))
        return {}

    def state_dict(self) -> dict[str, Any]:
        return {"answers": self.answers}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.answers = state["answers"]
