"""Forming packs from the cells that are left to train, and choosing which to compile."""

import math
from collections import Counter
from collections.abc import Sequence

from common.experiment.cell import Cell
from common.experiment.options import Launch
from common.files import digest
from common.grouping import group_by
from common.launch.devices import Capacity
from common.settings import PER_MEMBER


def shape_of(cell: Cell) -> str:
    """Return a key that is equal for cells that may share a pack."""
    shared = {key: value for key, value in cell.config["trainer"].items() if key not in PER_MEMBER}
    return digest([cell.recipe.shape(), shared, cell.weights_version.code.hash])


def worth_compiling(grid: Sequence[Cell], launch: Launch, capacity: Capacity) -> set[str]:
    """Return the shapes with enough steps in all to repay compiling.

    Finished cells count too, so that a resumed launch makes the same choice and rounds alike.
    """
    min_steps = launch.compile_from.cuda if capacity.cuda else launch.compile_from.cpu
    if launch.compile != "auto":
        min_steps = 1 if launch.compile else None
    if min_steps is None:
        return set()
    cells = Counter((shape_of(cell), cell.recipe.trainer.max_steps) for cell in grid)
    return {
        shape
        for (shape, steps), count in cells.items()
        if steps * math.ceil(count / capacity.slots) >= min_steps
    }


def earlier_packs(cells: Sequence[Cell]) -> dict[str, tuple[str, ...]]:
    """Map each cell's name to the pack that it started in, which any member's note tells."""
    notes = {cell.name: tuple(cell.run.note("attempt").get("pack", ())) for cell in cells}
    mentioned = {name: pack for pack in notes.values() for name in pack}
    return mentioned | {name: pack for name, pack in notes.items() if pack}


def form_packs(
    grid: Sequence[Cell], left: Sequence[Cell], launch: Launch, capacity: Capacity
) -> list[list[Cell]]:
    """Divide the cells that are `left` into packs of one shape and of near-equal size.

    Packs are small enough to give every slot work. Floating-point rounding depends on the pack, so
    the whole `grid` is divided, however few cells are left, and cells that were interrupted
    together stay together.
    """
    largest = launch.largest_pack.cuda if capacity.cuda else launch.largest_pack.cpu
    size = min(largest, math.ceil(len(grid) / capacity.slots))
    size = size if launch.pack_size == "auto" else launch.pack_size
    pack_of = {
        name: tuple(names)
        for cells in group_by(grid, shape_of)
        for names in _split_evenly([cell.name for cell in cells], size)
        for name in names
    } | earlier_packs(left)
    packs = group_by(left, lambda cell: (shape_of(cell), pack_of[cell.name]))
    if launch.pack_size == "auto":
        return packs
    return [smaller for pack in packs for smaller in _split_evenly(pack, size)]


def _split_evenly[T](items: list[T], size: int) -> list[list[T]]:
    """Split into the fewest lists of at most `size` items, all of near-equal length."""
    count = math.ceil(len(items) / size)
    bounds = [math.ceil(len(items) * i / count) for i in range(count + 1)]
    return [items[bounds[i] : bounds[i + 1]] for i in range(count)]
