"""The mastery gate: did the fit learn everything that it was taught?"""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from common.training.fit import MemberCallback


class MasteryGate(MemberCallback):
    """Records which required examples the final model misses, by `correct(model)`.

    It never stops training, since compared arms must get equal budgets.
    """

    def __init__(self, correct: Callable[[Any], Tensor]) -> None:
        self.correct = correct
        self.record: dict[str, Any] = {}

    def validate(self, step: int, model: Any) -> dict[str, float]:
        right = self.correct(model)
        missed = (~right).nonzero()[:, 0].tolist()
        self.record = {"passed": not missed, "required": len(right), "missed": missed}
        return {"train/mastery": 1 - len(missed) / len(right)}

    def conclude(self, model: Any) -> dict[str, Any]:
        return {"gate": self.record}

    def state_dict(self) -> dict[str, Any]:
        return self.record

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.record = state
