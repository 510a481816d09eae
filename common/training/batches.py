"""The batches that samplers draw, gathered on the device: for a whole pack, or for one cell."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from common.training.fit import Batch, Fit
from common.training.sampler import BLOCK, EMPTY


class PackBatches:
    """Gathers the batch of any step for all members at once. Their examples stay on the device."""

    def __init__(self, fits: Sequence[Fit], device: torch.device) -> None:
        distinct = {id(fit.rows): fit.rows for fit in fits}  # members often share their examples
        sizes = [len(next(iter(rows.values()))) for rows in distinct.values()]
        starts = dict(zip(distinct, np.cumsum([0, *sizes]), strict=False))
        self._rows = {
            key: torch.cat([rows[key] for rows in distinct.values()]).to(device)
            for key in fits[0].rows
        }
        self._starts = np.array([starts[id(fit.rows)] for fit in fits])[:, None]
        self._samplers = [fit.sampler for fit in fits]
        self._device = device
        self._block_number = -1
        self._index = self._weight = torch.empty(0)

    def __call__(self, step: int) -> Batch:
        """Return all members' batches for `step`. Each tensor is [member, row, ...]."""
        offset = self._load_block(step)
        index = self._index[offset]
        batch = {
            key: rows.index_select(0, index.flatten()).unflatten(0, index.shape)
            for key, rows in self._rows.items()
        }
        return batch | {"weight": self._weight[offset]}

    def of_member(self, member: int, step: int) -> Batch:
        """Return one member's batch for `step`. Each tensor is [row, ...]."""
        offset = self._load_block(step)
        index = self._index[offset, member]
        batch = {key: rows.index_select(0, index) for key, rows in self._rows.items()}
        return batch | {"weight": self._weight[offset, member]}

    def _load_block(self, step: int) -> int:
        """Put the block that holds `step` on the device, and return the step's offset in it."""
        number, offset = divmod(step, BLOCK)
        if number != self._block_number:
            drawn = np.stack([sampler.block(number) for sampler in self._samplers], axis=1)
            self._index = self._to_device(drawn.clip(min=0) + self._starts)
            self._weight = self._to_device((drawn != EMPTY).astype(np.float32))
            self._block_number = number
        return offset

    def _to_device(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        if self._device.type == "cuda":  # from unpinned memory, the copy would wait for the GPU
            tensor = tensor.pin_memory()
        return tensor.to(self._device, non_blocking=True)


class SampledLoader:
    """One fit's batches as a loader, whose epoch is `length` batches long."""

    def __init__(self, fit: Fit, length: int, device: torch.device) -> None:
        self._batches, self._length = PackBatches([fit], device), length
        self.drawn = 0  # over all epochs; a resumed run sets it

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Batch]:
        for _ in range(self._length):
            self.drawn += 1
            yield self._batches.of_member(0, self.drawn - 1)
