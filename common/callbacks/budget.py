"""A record of what a fit was given, for proving that paired arms were given the same."""

from typing import Any

import numpy as np
from torch import nn

from common.files import content_hash
from common.training.fit import MemberCallback
from common.training.sampler import BLOCK, EMPTY, BalancedSampler


class BudgetRecord(MemberCallback):
    """Records the number of updates, and hashes of the initial weights, batches and exposures.

    An example's exposures are the number of times that it was drawn.
    """

    def __init__(self, untrained: nn.Module, sampler: BalancedSampler) -> None:
        start = nn.utils.parameters_to_vector(untrained.parameters()).detach().numpy()
        self.initial_weights = content_hash(start.tobytes())
        self.sampler = sampler
        self.updates = 0

    def validate(self, step: int, model: Any) -> dict[str, float]:
        self.updates = step
        return {}

    def conclude(self, model: Any) -> dict[str, Any]:
        blocks = [self.sampler.block(number) for number in range(-(-self.updates // BLOCK))]
        schedule = np.concatenate(blocks)[: self.updates]
        exposures = np.bincount(schedule[schedule != EMPTY])
        return {
            "budget": {
                "updates": self.updates,
                "initial_weights": self.initial_weights,
                "schedule": content_hash(schedule.tobytes()),
                "exposures": content_hash(exposures.tobytes()),
            }
        }

    def state_dict(self) -> dict[str, Any]:
        return {"updates": self.updates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.updates = state["updates"]
