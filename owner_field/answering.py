"""Answering a fork's splits at set steps. Sealed answers are kept, and scored only by analysis."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from common.fit import MemberCallback
from common.study import Dataset
from owner_field.model import ByteDecoder

SCORED = ("acquisition", "retention", "hidden", "hard")


def asked(data: Dataset) -> pd.DataFrame:
    """The examples of each scored split that the data has; `answer` is empty where it is sealed."""
    present = [split for split in SCORED if split in data.manifest["splits"]]
    return pd.concat([data.read(split).assign(split=split) for split in present], ignore_index=True)


class ScoreAt(MemberCallback):
    """Answers at step 0 and at each of `steps`, and leaves them with the model for `predict`."""

    def __init__(self, data: Dataset, steps: Collection[int], untrained: ByteDecoder) -> None:
        self.rows, self.steps = asked(data), steps
        self.answers = {0: untrained.answer(self.rows["prompt"].tolist())}

    def validate(self, step: int, model: Any) -> dict[str, float]:
        if step not in self.steps:
            return {}
        self.answers[step] = model.answer(self.rows["prompt"].tolist())
        scored = self.rows.assign(given=self.answers[step]).dropna(subset="answer")
        shares = (scored["given"] == scored["answer"]).groupby(scored["split"]).mean()
        return {f"score/{split}": float(share) for split, share in shares.items()}

    def conclude(self, model: Any) -> dict[str, Any]:
        model.earlier_answers = self.answers
        return {}

    def state_dict(self) -> dict[str, Any]:
        return {"answers": self.answers}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.answers = state["answers"]
