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
    override = OverridesParser.create().parse_override(argument)
    key = override.key_or_group
    if override.is_delete():
        raise UsageError(f"The key '{key}' cannot be deleted. Give it a value instead.")
    return Axis(key, override.get_key_element(), _values(override))


def in_effect(arguments: Sequence[str]) -> list[Axis]:
    """In order. As in Hydra, a later value replaces an earlier one, but a dict is merged."""
    typed: list[Axis] = []
    for each in map(axis, arguments):
        if not any(value.startswith("{") for value in each.values):
            earlier = [own for own in typed if own.key == each.key]
            typed = [own for own in typed if own not in earlier]
            each = replace(each, prefix=max((own.prefix for own in (each, *earlier)), key=len))
        typed.append(each)
    return typed


def refuse_overruled(typed: Sequence[Axis], axes: Collection[str]) -> None:
    """The grid's axes are applied last, and would silently undo such an override."""
    parser = OverridesParser.create()
    for each in typed:
        if each.key in axes and sum(own.key == each.key for own in typed) > 1:
            raise UsageError(f"'{each.key}' is an axis of the grid. Give all its values at once.")
        for key in (key for key in axes if key.startswith(f"{each.key}.")):
            for override in parser.parse_overrides(each.overrides()):
                value: Any = override.value()
                for part in key.removeprefix(f"{each.key}.").split("."):
                    value = value.get(part, ...) if isinstance(value, dict) else ...
                if value is not ...:
                    raise UsageError(f"'{key}' is an axis of the grid. Set it as {key}=<values>.")


def quoted(text: str) -> str:
    """As the value of an override, whatever characters it holds."""
    return QuotedString(text, Quote.single).with_quotes()


def _values(override: Override) -> tuple[str, ...]:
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
    """The `grid` of an experiment file: a list of mappings from key to sweep."""
    if not (grids and isinstance(grids, list) and all(isinstance(g, dict) for g in grids)):
        raise UsageError("'grid' must be a list such as [{condition: 'a,b', seed: 'range(5)'}].")
    parsed = [[axis(f"{key}={_sweep(values)}") for key, values in g.items()] for g in grids]
    return [{each.key: each for each in grid} for grid in parsed]


def _sweep(values: Any) -> str:
    return ",".join(map(str, values)) if isinstance(values, list) else str(values)


def points(
    grids: Sequence[Mapping[str, Axis]], named: Mapping[str, Axis]
) -> Iterator[tuple[dict[str, str], tuple[str, ...]]]:
    """Each setting, as an override per axis, with its seeds. A named axis replaces the declared."""
    replaced = [{**grid, **named} for grid in grids]
    for grid in replaced:
        if missing := {"condition", "seed"} - grid.keys():
            raise UsageError(f"Each entry of 'grid' needs the axis '{missing.pop()}'.")
    refuse_beyond(MAX_CELLS, "cells", [grid.values() for grid in replaced])
    seeds = [grid.pop("seed").values for grid in replaced]
    refuse_beyond(MAX_SETTINGS, "settings", [grid.values() for grid in replaced])
    for grid, values in zip(replaced, seeds, strict=True):
        for overrides in itertools.product(*(each.overrides() for each in grid.values())):
            yield dict(zip(grid, overrides, strict=True)), values


def refuse_beyond(limit: int, unit: str, grids: Iterable[Iterable[Axis]]) -> None:
    size = sum(math.prod(len(each.values) for each in grid) for grid in grids)
    if size > limit:
        raise UsageError(f"The grid has {size:,} {unit}; the limit is {limit:,}. Split it.")
