"""What a study's `train` returns: one model, its examples and its batch order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lightning import LightningModule
from torch import Tensor

from common.training.sampler import BalancedSampler

Batch = Mapping[str, Tensor]


class MemberCallback:
    """Watches one model. Lightning's own callbacks see only the pack as a whole."""

    def validate(self, step: int, model: Any) -> dict[str, float]:
        """Scores for the history. Called at each validation, and always at the last step."""
        return {}

    def conclude(self, model: Any) -> dict[str, Any]:
        """Evidence for the manifest. May leave other weights in `model`, which are then stored."""
        return {}

    def state_dict(self) -> dict[str, Any]:
        """Plain types and tensors only."""
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


@dataclass(frozen=True)
class Fit:
    """`model.training_step(batch)` returns the loss, with shapes that do not depend on the data.

    A batch holds the sampled `rows`, and `weight`: 1 for a drawn example, 0 for an empty slot.
    """

    model: LightningModule
    rows: Batch  # each [example, ...]
    sampler: BalancedSampler
    callbacks: Sequence[MemberCallback] = field(default=())

    @classmethod
    def untrained(cls, model: LightningModule) -> "Fit":
        """For a model with nothing to train, which goes straight to `predict`."""
        return cls(model, {}, BalancedSampler.uniform(0, 1, 1))
