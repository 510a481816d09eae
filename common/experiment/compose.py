"""Composing experiments with Hydra. This is where `DictConfig` stops.

Hydra composes once for each setting, not for each cell, so a seed costs microseconds.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from common.errors import UsageError
from common.experiment.cell import Cell
from common.experiment.composer import Composer
from common.experiment.grid import MAX_SETTINGS, Axis, axis, declared_grids, points, refuse_beyond
from common.experiment.options import Options
from common.experiment.study import Study
from common.settings import AnalysisPlan, checked
from common.store.files import digest

OUTSIDE_RECIPE = {*Options.model_fields, "description", "study", "condition_of", "grid", "plan"}


@dataclass(frozen=True)
class Experiment:
    name: str
    study: Study
    plan: AnalysisPlan
    options: Options
    cells: Sequence[Cell]  # parents before their children
    overrides: tuple[str, ...]  # as typed, but for `experiment` and the options
    compose: Composer

    @property
    def root(self) -> Path:
        return Path(self.options.root)

    @cached_property
    def identity(self) -> str:
        """Equal for equal runs under an equal analysis plan, however they were asked for."""
        names = sorted(cell.name for cell in self.cells)
        return digest([names, self.plan.plain(), self.study.analyse.target])[:12]

    @cached_property
    def declared(self) -> "Experiment":
        """The experiment as its file declares it."""
        if not self.overrides:
            return self
        return compose_experiments(self.compose, [f"experiment={self.name}"])[0]

    @property
    def follows_plan(self) -> bool:
        same_stages = self.study == self.declared.study
        return same_stages and self.identity == self.declared.identity

    @property
    def data_seeds(self) -> set[int]:
        """Of the cells that were asked for. A parent is the same under development data."""
        parents = {cell.parent.name for cell in self.cells if cell.parent}
        return {cell.recipe.data.seed for cell in self.cells if cell.name not in parents}

    def plans_with_data(self, seeds: Collection[int]) -> Iterator["Experiment"]:
        """This plan, then the others in its folder, as far as they declare one of these seeds."""
        folder = self.name.rpartition("/")[0]
        if not self.declared.data_seeds.isdisjoint(seeds):
            yield self.declared
        for name in self.compose.experiments():
            if name != self.name and name.rpartition("/")[0] == folder:
                choice = f"experiment={name}"
                if OmegaConf.select(self.compose((choice,)), "data.seed") in seeds:
                    yield compose_experiments(self.compose, [choice])[0]


def compose_experiments(compose: Composer, arguments: Sequence[str]) -> list[Experiment]:
    """One experiment, or one for each value where a key that is no axis of its grid is swept."""
    named = {each.key: each for each in map(axis, arguments)}
    if "experiment" not in named:
        raise UsageError("Name an experiment, as in experiment=<name>; `withheld list` shows them.")
    experiments = []
    for choice in named.pop("experiment").overrides():
        axes = {key for grid in _grids(compose((choice,))) for key in grid}
        on_grid = {key: each for key, each in named.items() if key in axes}
        others = [each for key, each in named.items() if key not in axes]
        refuse_beyond(MAX_SETTINGS, "settings", [others])
        for fixed in itertools.product(*(each.overrides() for each in others)):
            experiments.append(_experiment(compose, (choice, *fixed), on_grid))
            if not on_grid:
                _check_plan(experiments[-1])
    return experiments


def _check_plan(experiment: Experiment) -> None:
    """Before any label opens: mending the plan afterwards would make it another plan."""
    cells = [(cell.axes, cell.recipe) for cell in experiment.cells]
    if fault := next(experiment.plan.faults(cells), None):
        raise UsageError(f"The plan does not fit the grid of {experiment.name}: {fault}.")


def declared_studies(compose: Composer, arguments: Sequence[str]) -> list[tuple[Study, Options]]:
    """That of the named experiment, or else each study once, as it declares most figures."""
    named = [text for text in arguments if text.startswith("experiment=")]
    others = [text for text in arguments if text not in named]
    choices = named or [f"experiment={name}" for name in compose.experiments()]
    found: dict[str, tuple[Study, Options]] = {}
    for study, options in (_study_and_options(compose((each, *others))) for each in choices):
        if study.name not in found or len(study.figures) > len(found[study.name][0].figures):
            found[study.name] = study, options
    return [*found.values()]


def _study_and_options(config: DictConfig) -> tuple[Study, Options]:
    values = _plain(OmegaConf.masked_copy(config, ["study", *Options.model_fields]))
    return checked(Study, values.pop("study", {}), "study"), checked(Options, values)


def _grids(config: DictConfig) -> list[dict[str, Axis]]:
    return declared_grids(OmegaConf.to_container(config)["grid"])  # type: ignore[index,call-overload]


def _experiment(compose: Composer, fixed: tuple[str, ...], named: Mapping[str, Axis]) -> Experiment:
    config = compose(fixed)
    values = _plain(config)
    study, options = _study_and_options(config)
    cells: dict[str, Cell] = {}
    for setting, seeds in points(_grids(config), named):
        for cell in _cells(compose((*fixed, *setting.values())), [*setting], seeds, study, options):
            for member in _lineage(cell):
                cells.setdefault(member.name, member)
    typed = [f"{each.prefix}={','.join(each.values)}" for each in named.values()]
    typed += [
        text for text in fixed[1:] if axis(text).key.split(".")[0] not in Options.model_fields
    ]
    return Experiment(
        name=config.hydra.runtime.choices.experiment.removesuffix(".yaml"),
        study=study,
        plan=checked(study.plan.load(), values["plan"], "plan"),
        options=options,
        cells=sorted(_told_apart(cells.values()), key=lambda cell: cell.phase),
        overrides=tuple(typed),
        compose=compose,
    )


def _cells(
    config: DictConfig, keys: Sequence[str], seeds: Sequence[str], study: Study, options: Options
) -> Iterator[Cell]:
    choices, values = config.hydra.runtime.choices, _plain(config)
    if values["condition_of"] != study.name:
        raise UsageError(f"The condition '{choices.condition}' is not of the study {study.name}.")
    axes = {key: choices.get(key) or _select(values, key) for key in keys}
    recipe = {key: value for key, value in values.items() if key not in OUTSIDE_RECIPE}
    root, kind = Path(options.root), study.recipe.load()
    for text in seeds:
        seed = int(text) if text.removeprefix("-").isdecimal() else text
        full = checked(kind, {**recipe, "condition": choices.condition, "seed": seed})
        yield Cell(root, study, {**axes, "seed": seed}, full, options.accept_stale)


def _told_apart(cells: Collection[Cell]) -> Iterator[Cell]:
    """A parent has only a condition and a seed for axes, and may share both with another."""
    labels = Counter(cell.label for cell in cells)
    for cell in cells:
        recipe = {"recipe": cell.name.rpartition("-")[2]}
        yield replace(cell, axes={**cell.axes, **recipe}) if labels[cell.label] > 1 else cell


def _lineage(cell: Cell) -> list[Cell]:
    return [*_lineage(cell.parent), cell] if cell.parent else [cell]


def _plain(config: DictConfig) -> dict[str, Any]:
    # `seed` stays missing here, so that an interpolation of it fails rather than reads one value.
    keys = [str(key) for key in config if key not in ("hydra", "seed")]
    values: Any = OmegaConf.to_container(
        OmegaConf.masked_copy(config, keys), resolve=True, throw_on_missing=True
    )
    return dict(values)


def _select(values: Any, key: str) -> Any:
    for part in key.split("."):
        values = values[part]
    return values
