"""Forming packs from the cells that are left to train."""

import math
from collections import defaultdict
from collections.abc import Sequence

from common.experiment.cell import Cell
from common.experiment.options import Launch
from common.launch.devices import Capacity
from common.store.files import digest


def form_packs(cells: Sequence[Cell], launch: Launch, capacity: Capacity) -> list[list[Cell]]:
    """Cells of one shape, in packs of near-equal size and few enough to leave no slot empty.

    Cells that were interrupted together stay together, since that makes the resume exact.
    """
    groups: dict[tuple[str, tuple[str, ...]], list[Cell]] = defaultdict(list)
    for cell in cells:
        shape = digest([cell.recipe.shape(), cell.config["trainer"], cell.run.code])
        groups[shape, tuple(cell.run.note("attempt").get("pack", ()))].append(cell)

    packs = []
    for (_, earlier_pack), group in groups.items():
        if launch.pack_size != "auto":
            size = launch.pack_size
        elif earlier_pack:
            size = len(earlier_pack)
        else:
            largest = launch.largest_pack.cuda if capacity.cuda else launch.largest_pack.cpu
            size = min(largest, math.ceil(len(cells) / capacity.slots))
        count = math.ceil(len(group) / size)
        bounds = [math.ceil(len(group) * i / count) for i in range(count + 1)]
        packs += [group[bounds[i] : bounds[i + 1]] for i in range(count)]
    return packs
