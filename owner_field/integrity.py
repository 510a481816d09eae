"""The record of which of the Foundation's parameters a fork changed."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import parametrize

from common.fit import MemberCallback
from common.study import WithheldError


class Integrity(MemberCallback):
    """Merges any low-rank update, then records which of the Foundation's parameters changed."""

    def __init__(self, foundation: Mapping[str, Tensor]) -> None:
        self.foundation = foundation

    def conclude(self, model: Any) -> dict[str, Any]:
        for module in [*model.modules()]:
            if parametrize.is_parametrized(module):
                parametrize.remove_parametrizations(module, "weight")
        before, after = self.foundation, model.state_dict()
        if unmatched := before.keys() ^ after.keys():
            raise WithheldError(f"The parameter {min(unmatched)} appeared or vanished in the fork.")
        changed = [name for name in before if not torch.equal(before[name], after[name].cpu())]
        unchanged = before.keys() - changed
        return {"parameters": {"changed": sorted(changed), "unchanged": sorted(unchanged)}}
