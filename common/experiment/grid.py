"""Expanding a union of grids, written in Hydra's sweep syntax, under a user's overrides."""

import functools
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString

from common.errors import UsageError

MAX_CELLS = 100_000
MAX_SETTINGS = 2_000  # combinations other than seeds; Hydra composes each


@dataclass(frozen=True)
class Axis:
    """One key with the values that it takes, as Hydra would write them."""

    key: str
    prefix: str  # the key as typed, with any `+`
    values: tuple[str, ...]

    def overrides(self) -> list[str]:
        return [f"{self.prefix}={value}" for value in self.values]


@functools.cache
def axis(argument: str) -> Axis:
    """Parse one override, such as `seed=range(5)`."""
    override = OverridesParser.create().parse_override(argument)
    key = override.key_or_group
    if override.is_delete():
        raise UsageError(f"The key '{key}' cannot be deleted. Give it a value instead.")
    return Axis(key, override.get_key_element(), _sweep_values(override))


def effective_overrides(arguments: Sequence[str]) -> list[Axis]:
    """Parse overrides in order, and drop those that a later one replaces.

    As in Hydra, a later value replaces an earlier one, but a dict is merged into it.
    """
    typed: list[Axis] = []
    for new in map(axis, arguments):
        if not any(value.startswith("{") for value in new.values):
            earlier = [other for other in typed if other.key == new.key]
            typed = [other for other in typed if other not in earlier]
            new = replace(new, prefix=max((other.prefix for other in (new, *earlier)), key=len))
        typed.append(new)
    return typed


def refuse_overruled(typed: Sequence[Axis], axes: Collection[str]) -> None:
    """Refuse an override that the grid's axes, which are applied last, would silently undo."""
    parser = OverridesParser.create()
    for given in typed:
        if given.key in axes and sum(other.key == given.key for other in typed) > 1:
            raise UsageError(f"'{given.key}' is an axis of the grid. Give all its values at once.")
        for key in (key for key in axes if key.startswith(f"{given.key}.")):
            for override in parser.parse_overrides(given.overrides()):
                value: Any = override.value()
                for name in key.removeprefix(f"{given.key}.").split("."):
                    value = value.get(name, ...) if isinstance(value, dict) else ...
                if value is not ...:
                    raise UsageError(f"'{key}' is an axis of the grid. Set it as {key}=<values>.")


def quoted(text: str) -> str:
    """Quote text for use as the value of an override, whatever characters it holds."""
    return QuotedString(text, Quote.single).with_quotes()


def _sweep_values(override: Override) -> tuple[str, ...]:
    key = override.key_or_group
    too_many = f"'{key}' has more than {MAX_CELLS:,} values, the limit for a grid."
    if not override.is_sweep_override():
        return (override.get_value_element_as_str(),)
    if not override.is_discrete_sweep() or override.value_type.name == "GLOB_CHOICE_SWEEP":  # type: ignore[union-attr]
        raise UsageError(f"'{key}' needs its values listed, as in {key}=a,b or {key}=range(5).")
    sweep: Any = override.value() if override.is_range_sweep() else None
    if sweep and sweep.step and (sweep.stop - sweep.start) / sweep.step > MAX_CELLS:
        raise UsageError(too_many)  # before a shuffle would list them all
    try:
        values = list(itertools.islice(override.sweep_string_iterator(), MAX_CELLS + 1))
    except ValueError as error:
        raise UsageError(f"Bad sweep for '{key}': {error}.") from None
    if not values:
        raise UsageError(f"'{key}' is given no values.")
    if len(values) > MAX_CELLS:
        raise UsageError(too_many)
    return tuple(dict.fromkeys(map(str, values)))


def declared_grids(grids: Any) -> list[dict[str, Axis]]:
    """Parse the `grid` of an experiment file, which is a list of mappings from key to sweep."""
    if not (grids and isinstance(grids, list) and all(isinstance(g, dict) for g in grids)):
        raise UsageError("'grid' must be a list such as [{condition: 'a,b', seed: 'range(5)'}].")
    parsed = [[axis(f"{key}={_as_sweep(values)}") for key, values in g.items()] for g in grids]
    return [{declared.key: declared for declared in grid} for grid in parsed]


def _as_sweep(values: Any) -> str:
    return ",".join(map(str, values)) if isinstance(values, list) else str(values)


def points(
    grids: Sequence[Mapping[str, Axis]], named: Mapping[str, Axis]
) -> Iterator[tuple[dict[str, str], tuple[str, ...]]]:
    """Yield each combination of the axes other than `seed`, as overrides by key, with its seeds.

    An axis in `named`, from the command line, replaces the declared axis of that key.
    """
    replaced = [{**grid, **named} for grid in grids]
    for grid in replaced:
        if missing := {"condition", "seed"} - grid.keys():
            raise UsageError(f"Each entry of 'grid' needs the axis '{missing.pop()}'.")
    check_grid_size(MAX_CELLS, "cells", [grid.values() for grid in replaced])
    seeds = [grid.pop("seed").values for grid in replaced]
    check_grid_size(MAX_SETTINGS, "settings", [grid.values() for grid in replaced])
    for grid, values in zip(replaced, seeds, strict=True):
        for overrides in itertools.product(*(grid_axis.overrides() for grid_axis in grid.values())):
            yield dict(zip(grid, overrides, strict=True)), values


def check_grid_size(limit: int, unit: str, grids: Iterable[Iterable[Axis]]) -> None:
    size = sum(math.prod(len(grid_axis.values) for grid_axis in grid) for grid in grids)
    if size > limit:
        raise UsageError(f"The grid has {size:,} {unit}; the limit is {limit:,}. Split it.")
