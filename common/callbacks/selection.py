"""Choosing a checkpoint by its accuracy on the observed domain–operation pairs alone."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics.functional.classification import multiclass_accuracy

from common.errors import WithheldError
from common.training.fit import MemberCallback

# Accuracies come in fp32, and a score exactly `tolerance` below the best is within it.
ROUNDING = 1e-7


class ObservedCellSelection(MemberCallback):
    """Keeps the earliest checkpoint whose score is within `tolerance` of the run's best.

    The score is the unweighted mean of the accuracies on each pair. `cells` gives each validation
    example's pair, as an index into `names`, and `correct(model)` says which examples the model
    gets right.
    """

    def __init__(
        self,
        correct: Callable[[Any], Tensor],
        cells: Tensor,
        names: Sequence[str],
        withheld: Collection[str],
        tolerance: float,
    ) -> None:
        self.present = {names[pair]: pair for pair in cells.unique().tolist()}
        if leaked := sorted(self.present.keys() & withheld):
            raise WithheldError(
                f"The validation set holds the withheld pair {leaked[0]}, so it cannot select a "
                "checkpoint. Validate on observed pairs only."
            )
        self.correct, self.cells, self.tolerance = correct, cells, tolerance
        self.other = len(names)
        # Only a checkpoint that was the best so far can turn out to be the earliest good one.
        self.candidates: list[dict[str, Any]] = []

    def validate(self, step: int, model: Any) -> dict[str, float]:
        # Recall by class is accuracy by pair, once a wrong answer counts as "no pair".
        answers = torch.where(self.correct(model).cpu(), self.cells, self.other)
        by_pair = multiclass_accuracy(answers, self.cells, self.other + 1, average=None).tolist()
        scores = {f"validation/{name}": by_pair[pair] for name, pair in self.present.items()}
        score = sum(scores.values()) / len(scores)
        if not self.candidates or score > self.candidates[-1]["score"]:
            floor = score - self.tolerance - ROUNDING
            weights = {k: v.to("cpu", copy=True) for k, v in model.state_dict().items()}
            if self.candidates:  # what never trains is held, and checkpointed, only once
                last = self.candidates[-1]["weights"]
                weights |= {k: last[k] for k, v in weights.items() if torch.equal(v, last[k])}
            self.candidates = [
                candidate for candidate in self.candidates if candidate["score"] >= floor
            ]
            self.candidates.append({"step": step, "score": score, "weights": weights})
        return {"validation/score": score, **scores}

    def conclude(self, model: Any) -> dict[str, Any]:
        chosen = self.candidates[0]
        model.load_state_dict(chosen["weights"])
        return {"selected_step": chosen["step"], "validation": chosen["score"]}

    def state_dict(self) -> dict[str, Any]:
        return {"candidates": self.candidates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.candidates = state["candidates"]
