"""Forming packs from the cells that are left to train, and choosing which to compile."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from common.experiment.cell import Cell
from common.experiment.options import Launch
from common.launch.devices import Capacity
from common.settings import PER_MEMBER
from common.store.files import digest


def shape_of(cell: Cell) -> str:
    shared = {key: value for key, value in cell.config["trainer"].items() if key not in PER_MEMBER}
    return digest([cell.recipe.shape(), shared, cell.run.code])


def worth_compiling(grid: Sequence[Cell], launch: Launch, capacity: Capacity) -> set[str]:
    """The shapes to compile. Finished cells count too, so that a resume rounds as its start did."""
    least = launch.compile_from.cuda if capacity.cuda else launch.compile_from.cpu
    if launch.compile != "auto":
        least = 1 if launch.compile else None
    if least is None:
        return set()
    cells = Counter((shape_of(cell), cell.recipe.trainer.max_steps) for cell in grid)
    return {
        shape
        for (shape, steps), count in cells.items()
        if steps * math.ceil(count / capacity.slots) >= least
    }


def form_packs(cells: Sequence[Cell], launch: Launch, capacity: Capacity) -> list[list[Cell]]:
    """Cells of one shape, in packs of near-equal size and few enough to leave no slot empty.

    Cells that were interrupted together stay together, since that makes the resume exact.
    """
    groups: dict[tuple[str, tuple[str, ...]], list[Cell]] = defaultdict(list)
    for cell in cells:
        groups[shape_of(cell), tuple(cell.run.note("attempt").get("pack", ()))].append(cell)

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
