"""Expanding a union of grids, written in Hydra's sweep syntax, under a user's overrides."""

import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import OverrideParseException

from common.errors import UsageError

MAX_CELLS = 100_000
MAX_SETTINGS = 2_000  # combinations other than seeds; Hydra composes each
_PATH_KEYS = ("root", "archive")
_KEY = re.compile(r"\+{0,2}[\w$][\w$./@-]*", re.ASCII)


@dataclass(frozen=True)
class Axis:
    """One key with the values that it takes, as Hydra would write them."""

    key: str
    prefix: str  # the key as typed, with any `+`
    values: tuple[str, ...]

    @property
    def is_dict(self) -> bool:
        return any(value.startswith("{") for value in self.values)

    def overrides(self) -> list[str]:
        return [f"{self.prefix}={value}" for value in self.values]


@functools.cache
def axis(argument: str) -> Axis:
    """Parse one override, such as `seed=range(5)`."""
    override = parse(argument)
    prefix = override.get_key_element()
    if override.is_delete():
        raise UsageError(f"The key '{prefix[1:]}' cannot be deleted. Give it a value instead.")
    return Axis(prefix.lstrip("+"), prefix, _sweep_values(override))


@functools.lru_cache(maxsize=4096)
def parse(argument: str) -> Override:
    """Parse as Hydra does, but take as text what it would want quoted, such as `~/données`."""
    key, equals, value = argument.partition("=")
    if not ((equals and _KEY.fullmatch(key)) or key.startswith("~")):
        example = f"experiment={key}" if "/" in key else "trainer.lr=0.01 or seed=1,2"
        raise UsageError(f"'{argument}' is no override. Write key=value with no spaces: {example}")
    if re.search(r"[=,:\[][\u2018-\u201f]", argument):
        raise UsageError(f"The override {argument} has typographic quotes. Type plain ones.")
    parser, is_path = OverridesParser.create(), key.lstrip("+") in _PATH_KEYS
    attempts = [argument]
    if all(value.split(",")) and not re.search(r"^['\"]" if is_path else r"[][(){}'\"]", value):
        attempts.append(f"{key}={','.join(map(quoted, value.split(',')))}")
    cause = "a bracket or a quote is not closed, or a value is empty or needs quotes"
    for attempt in attempts:
        try:
            (override,) = parser.parse_overrides([attempt])
        except OverrideParseException as error:
            if str(error).startswith("Error parsing"):  # a function failed; the syntax is right
                cause = ". ".join(str(error).splitlines()[1:-1])
            continue
        if not (is_path and isinstance(override.value(), int | float)):  # `1e-3` is a name there
            return override
    raise UsageError(
        f"Cannot read the override '{argument}': {cause}.\n"
        f"To give it as text, quote it for both the shell and Hydra: \"{key}='...'\""
    )


def effective_overrides(arguments: Sequence[str]) -> list[Axis]:
    """Parse overrides in order, and drop those that a later one replaces.

    As in Hydra, a later value replaces an earlier one, but a dict is merged into it, and into
    the option that a group is given before or after it.
    """
    typed: list[Axis] = []
    for new in map(axis, arguments):
        if not new.is_dict:
            earlier = [other for other in typed if other.key == new.key and not other.is_dict]
            typed = [other for other in typed if other not in earlier]
            new = replace(new, prefix=max((other.prefix for other in (new, *earlier)), key=len))
        typed.append(new)
    return typed


def refuse_overruled(typed: Iterable[str], setting: Iterable[str]) -> None:
    """Refuse an override that the grid's axes, which are applied last, would silently undo."""
    for of_grid, given in itertools.product(setting, typed):
        for fixed, wanted in itertools.product(_keys_set_by(of_grid), _keys_set_by(given)):
            if f"{fixed}.".startswith(f"{wanted}.") or wanted.startswith(f"{fixed}."):
                key = axis(of_grid).key
                raise UsageError(
                    f"'{key}' is an axis of the grid, which would undo {given}. "
                    f"Set it as {key}=<values>."
                )


def _keys_set_by(override: str) -> Iterator[str]:
    queue: list[tuple[str, Any]] = [(axis(override).key, parse(override).value())]
    for key, value in queue:
        if isinstance(value, dict):
            queue += [(f"{key}.{name}", inner) for name, inner in value.items()]
        else:
            yield key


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
    for grid in grids:
        if bare := [key for key, values in grid.items() if values is None]:
            raise UsageError(
                f"'{bare[0]}' has no value in 'grid'. Within braces YAML ends a value at a comma, "
                'so quote it: {condition: "a,b", seed: "range(1,4)", clip: "null"}.'
            )
    parsed = [[axis(f"{key}={_as_sweep(values)}") for key, values in g.items()] for g in grids]
    return [{declared.key: declared for declared in grid} for grid in parsed]


def _as_sweep(values: Any) -> str:
    return ",".join(
        value if isinstance(value, str) else Override._get_value_element_as_str(value)
        for value in (values if isinstance(values, list) else [values])
    )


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
