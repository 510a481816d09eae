"""Composing the points of an experiment's grid, so that no typed or written value is lost."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from omegaconf import DictConfig, OmegaConf

from common.errors import UsageError
from common.experiment.composer import Composer
from common.experiment.grid import (
    Axis,
    declared_grids,
    effective_overrides,
    points,
    refuse_overruled,
)
from common.experiment.options import Options
from common.experiment.override_errors import UnknownKey

_SHARED_BY_CELLS = (*Options.model_fields, "study", "plan", "exploratory")
OUTSIDE_RECIPE = {*_SHARED_BY_CELLS, "description", "condition_of", "grid"}


def experiment_choices(arguments: Sequence[str]) -> list[str]:
    """Return `experiment=<name>` for each experiment that a command line names."""
    typed = [given for given in effective_overrides(arguments) if given.key == "experiment"]
    return typed[-1].overrides() if typed else []


def split_by_grid(
    compose: Composer, choice: str, arguments: Sequence[str]
) -> tuple[dict[str, Axis], list[Axis]]:
    """Return the overrides that replace an axis of this experiment's grid, and the others."""
    typed = [given for given in effective_overrides(arguments) if given.key != "experiment"]
    of_grid = [given.overrides()[0] for given in typed if given.key.split(".")[0] == "grid"]
    axes = {key for grid in grids_of(compose((choice, *of_grid))) for key in grid}
    on_grid = {
        given.key: given
        for given in typed
        if given.key in axes and not (given.is_dict and compose.is_group(given.key))
    }
    return on_grid, [given for given in typed if given is not on_grid.get(given.key)]


def first_setting(compose: Composer, arguments: Sequence[str]) -> tuple[str, ...]:
    """Return the overrides of a sweep's first point, without those that are axes of the grid."""
    others, choices = effective_overrides(arguments), experiment_choices(arguments)[:1]
    if choices:
        _, others = split_by_grid(compose, choices[0], arguments)
    return (*choices, *(given.overrides()[0] for given in others))


def first_cell(compose: Composer, arguments: Sequence[str]) -> tuple[str, ...]:
    """Return the overrides that compose the first cell, or with no experiment the first point."""
    fixed = first_setting(compose, arguments)
    if not experiment_choices(arguments):
        return fixed
    on_grid, _ = split_by_grid(compose, fixed[0], arguments)
    setting, seeds = next(points(grids_of(compose.outline(fixed)), on_grid))
    return (*fixed, *setting.values(), f"seed={seeds[0]}")


def grids_of(config: DictConfig) -> list[dict[str, Axis]]:
    try:
        grids = declared_grids(_as_written(config, ["grid"])["grid"])
        for key in (key for grid in grids for key in grid):
            if key.split(".")[0] in OUTSIDE_RECIPE:
                raise UsageError(f"'{key}' is the same for all cells, so it cannot be in 'grid'.")
    except UsageError as error:
        name = config.hydra.runtime.choices.experiment.removesuffix(".yaml")
        raise UsageError(f"In experiment/{name}.yaml: {error}") from None
    return grids


def composed_points(
    compose: Composer, fixed: Sequence[str], on_grid: Mapping[str, Axis]
) -> Iterator[tuple[DictConfig, list[str], tuple[str, ...]]]:
    """Yield the config of each point under the overrides `fixed`, its axes' keys and its seeds."""
    outline = compose.outline(fixed)
    shared, settings = _as_written(outline, _SHARED_BY_CELLS), [*points(grids_of(outline), on_grid)]
    for setting, seeds in settings:
        # A group's option replaces no typed value, since Hydra applies those after all files.
        refuse_overruled(
            [text for text in fixed if not compose.chooses_option(text)],
            [text for text in setting.values() if not compose.chooses_option(text)],
        )
        try:
            config = compose((*fixed, *setting.values()))
        except UnknownKey as unknown:
            for other in {other["condition"]: other for other, _ in settings}.values():
                if _composes(compose, (*fixed, *other.values())):
                    raise UsageError(
                        f"'{unknown.key}' is a key under {other['condition']} but not under "
                        f"{setting['condition']}. Name only conditions that have it, or add it "
                        f"to the others with ++{unknown.key}=..."
                    ) from None
            raise
        _refuse_unread(config, shared, setting)
        yield config, [*setting], seeds


def _composes(compose: Composer, overrides: tuple[str, ...]) -> bool:
    try:
        compose(overrides)
    except UsageError:
        return False
    return True


def _refuse_unread(
    config: DictConfig, shared: Mapping[str, Any], setting: Mapping[str, str]
) -> None:
    """Refuse what a file sets in vain: the seed, or in a condition a key that all cells share."""
    if not OmegaConf.is_missing(config, "seed"):
        raise UsageError("A config file sets 'seed'. Give the seeds in the experiment's 'grid'.")
    for key, value in _as_written(config, _SHARED_BY_CELLS).items():
        if value != shared.get(key):
            raise UsageError(
                f"The files of {' '.join(setting.values())} change '{key}', which is the same for "
                "all cells. Set it in the experiment's file."
            )


def _as_written(config: DictConfig, keys: Sequence[str]) -> dict[str, Any]:
    """Return the values of these top-level keys, with interpolations unresolved."""
    return {
        str(key): OmegaConf.to_container(value) if OmegaConf.is_config(value) else value
        for key, value in config.items_ex(resolve=False, keys=keys)
    }
