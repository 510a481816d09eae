"""Forming packs from the cells that are left to train, and choosing which to compile."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TypeVar

from common.experiment.cell import Cell
from common.experiment.options import Launch
from common.files import digest
from common.launch.devices import Capacity
from common.settings import PER_MEMBER

T = TypeVar("T")


def shape_of(cell: Cell) -> str:
    shared = {key: value for key, value in cell.config["trainer"].items() if key not in PER_MEMBER}
    return digest([cell.recipe.shape(), shared, cell.weights_version.code.hash])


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


def earlier_packs(cells: Sequence[Cell]) -> dict[str, tuple[str, ...]]:
    """The pack that each cell has started in, by its name. One member's note is enough to tell."""
    notes = {cell.name: tuple(cell.run.note("attempt").get("pack", ())) for cell in cells}
    named = {name: pack for pack in notes.values() for name in pack}
    return named | {name: pack for name, pack in notes.items() if pack}


def form_packs(
    grid: Sequence[Cell], left: Sequence[Cell], launch: Launch, capacity: Capacity
) -> list[list[Cell]]:
    """Cells of one shape, in packs of near-equal size and few enough to leave no slot empty.

    Rounding follows the pack. So the whole `grid` is divided, however few cells are `left`, and
    cells that were interrupted together stay together.
    """
    largest = launch.largest_pack.cuda if capacity.cuda else launch.largest_pack.cpu
    size = min(largest, math.ceil(len(grid) / capacity.slots))
    size = size if launch.pack_size == "auto" else launch.pack_size
    earlier, packs = earlier_packs(left), defaultdict(list)
    shapes = defaultdict(list)
    for cell in grid:
        shapes[shape_of(cell)].append(cell.name)
    planned = {n: tuple(p) for names in shapes.values() for p in _divided(names, size) for n in p}
    for cell in left:
        packs[shape_of(cell), earlier.get(cell.name, planned[cell.name])].append(cell)
    if launch.pack_size == "auto":
        return [*packs.values()]
    return [part for pack in packs.values() for part in _divided(pack, size)]


def _divided(items: list[T], size: int) -> list[list[T]]:
    count = math.ceil(len(items) / size)
    bounds = [math.ceil(len(items) * i / count) for i in range(count + 1)]
    return [items[bounds[i] : bounds[i + 1]] for i in range(count)]
