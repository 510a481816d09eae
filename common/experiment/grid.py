"""Expanding a union of grids, written in Hydra's sweep syntax, under a user's overrides."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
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


def quoted(text: str) -> str:
    """As the value of an override, whatever characters it holds."""
    return QuotedString(text, Quote.single).with_quotes()


def _values(override: Override) -> tuple[str, ...]:
    key = override.key_or_group
    if not override.is_sweep_override():
        return (override.get_value_element_as_str(),)
    if not override.is_discrete_sweep() or override.value_type.name == "GLOB_CHOICE_SWEEP":  # type: ignore[union-attr]
        raise UsageError(f"'{key}' needs its values listed, as in {key}=a,b or {key}=range(5).")
    try:
        values = list(itertools.islice(override.sweep_string_iterator(), MAX_CELLS + 1))
    except ValueError as error:
        raise UsageError(f"Bad sweep for '{key}': {error}.") from None
    if not values:
        raise UsageError(f"'{key}' is given no values.")
    if len(values) > MAX_CELLS:
        raise UsageError(f"'{key}' has more than {MAX_CELLS:,} values, the limit for a grid.")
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
