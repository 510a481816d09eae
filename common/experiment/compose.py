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
from pydantic import StrictBool

from common.errors import UsageError
from common.experiment.cell import Cell
from common.experiment.composer import Composer
from common.experiment.grid import (
    MAX_SETTINGS,
    Axis,
    axis,
    check_grid_size,
    quoted,
)
from common.experiment.hydra_state import isolated_hydra
from common.experiment.identity import Identities
from common.experiment.options import Options
from common.experiment.points import (
    OUTSIDE_RECIPE,
    composed_points,
    experiment_choices,
    split_by_grid,
)
from common.experiment.study import Study
from common.files import digest
from common.input_file import InputFile, by_content
from common.settings import AnalysisPlan, Settings, checked
from common.store.provenance import is_committed


class _Declaration(Settings):
    exploratory: StrictBool


@dataclass(frozen=True)
class Experiment:
    name: str
    study: Study
    plan: AnalysisPlan
    options: Options
    cells: Sequence[Cell]  # parents before their children
    overrides: tuple[str, ...]  # as typed, without `experiment` and the options
    compose: Composer
    exploratory: bool  # by its own declaration
    choices: frozenset[str]  # the config files that its cells were composed from, without `.yaml`
    swept: Mapping[str, Any]  # its value of each swept key that is not an axis of the grid

    @property
    def root(self) -> Path:
        return Path(self.options.root)

    @property
    def home(self) -> Path:
        """The folder that the study's code is imported from."""
        return self.cells[0].identities.home

    @cached_property
    def whole_plan(self) -> dict[str, Any]:
        """The runs, stages and thresholds that define the plan, however they were typed."""
        study = self.study
        stages = (study.generate, study.train, study.predict, study.analyse)
        return {
            "runs": sorted(cell.name for cell in self.cells),
            "stages": [stage.target for stage in stages],
            "claims": sorted(study.claims),
            "one_try": study.one_try,
            "exploratory": self.exploratory,
            "thresholds": by_content(self.plan.model_dump(mode="json")),
        }

    @cached_property
    def identity(self) -> str:
        return digest(self.whole_plan)[:12]

    def is_plan_of(self, record: Mapping[str, Any]) -> bool:
        """Whether a ledger opening or an archive's record belongs to this plan.

        A threshold that the plan's class has gained since then is ignored while it has its default.
        """
        non_default = by_content(self.plan.plain())
        if "whole_plan" not in record:  # format 1 hashed no more than this
            return record["plan"] == self._format_1_identity
        recorded, current = (
            {**plan, "thresholds": None} for plan in (record["whole_plan"], self.whole_plan)
        )
        thresholds = record["whole_plan"]["thresholds"], self.whole_plan["thresholds"]
        return recorded == current and _same_thresholds(*thresholds, non_default)

    @cached_property
    def _format_1_identity(self) -> str:
        return digest([self.whole_plan["runs"], self.plan.plain(), self.study.analyse.target])[:12]

    def is_committed(self) -> bool:
        return is_committed(self.compose.files(self.choices))

    @cached_property
    def declared(self) -> Experiment:
        """The experiment as its file declares it."""
        return self.plan_named(self.name) if self.overrides else self

    def plan_named(self, name: str) -> Experiment:
        """An experiment as its file declares it, in this store.

        If its input files are not where it says, they are taken from this command line.
        """
        line = [f"experiment={name}", f"root={quoted(str(self.root))}"]
        try:
            return compose_experiments(self.compose, line)[0]
        except UsageError:
            if not (inputs := [text for text in self.overrides if self._sets_input(text)]):
                raise
            return compose_experiments(self.compose, [*line, *inputs])[0]

    def _sets_input(self, override: str) -> bool:
        setting: Any = self.leaf_cells[0].recipe
        for name in axis(override).key.split("."):
            setting = getattr(setting, name, None)
        return isinstance(setting, InputFile)

    @property
    def brief_overrides(self) -> str:
        """The overrides for a message, with any long one, such as 1,000 seeds, cut short."""
        return " ".join(text if len(text) <= 60 else f"{text[:40]}..." for text in self.overrides)

    @property
    def follows_plan(self) -> bool:
        same_stages = self.study == self.declared.study
        return same_stages and self.identity == self.declared.identity

    @property
    def confirms(self) -> bool:
        """Whether its report can be confirmatory."""
        return self.follows_plan and not self.exploratory

    @property
    def leaf_cells(self) -> list[Cell]:
        """The cells that are no other cell's parent. Development data leaves parents unchanged."""
        parents = {cell.parent.name for cell in self.cells if cell.parent}
        return [cell for cell in self.cells if cell.name not in parents]

    @property
    def data_seeds(self) -> set[int]:
        return {cell.recipe.data.seed for cell in self.leaf_cells}


def _same_thresholds(recorded: Any, current: Any, non_default: Any) -> bool:
    """Compare thresholds. `non_default` is the part of `current` that differs from its defaults."""
    if not (isinstance(recorded, dict) and isinstance(current, dict)):
        return bool(recorded == current)
    non_default = non_default if isinstance(non_default, dict) else {}
    return recorded.keys() <= current.keys() and all(
        _same_thresholds(recorded[key], value, non_default.get(key))
        if key in recorded
        else key not in non_default
        for key, value in current.items()
    )


def compose_experiments(compose: Composer, arguments: Sequence[str]) -> list[Experiment]:
    """Compose one experiment, or one for each value if a key outside its grid is swept."""
    if not (choices := experiment_choices(arguments)):
        raise UsageError("Name an experiment, as in experiment=<name>; `withheld list` shows them.")
    experiments = []
    for choice in choices:
        on_grid, others = split_by_grid(compose, choice, arguments)
        check_grid_size(MAX_SETTINGS, "settings", [others])
        swept = [override.key for override in others if len(override.values) > 1]
        for fixed in itertools.product(*(override.overrides() for override in others)):
            experiments.append(_build_experiment(compose, (choice, *fixed), on_grid, swept))
            if not on_grid:
                _check_plan(experiments[-1])
    return experiments


def _check_plan(experiment: Experiment) -> None:
    """Check the plan before any label is opened, since a later fix would make it another plan."""
    cells = [(cell.axes, cell.recipe) for cell in experiment.cells]
    if fault := next(experiment.plan.faults(cells), None):
        raise UsageError(f"The plan does not fit the grid of {experiment.name}: {fault}.")


def declared_studies(compose: Composer, arguments: Sequence[str]) -> list[tuple[Study, Options]]:
    """Return the study of the named experiment, or every study if no experiment is named.

    Experiments may declare one study differently. The declaration with the most figures is used.
    """
    others = [argument for argument in arguments if axis(argument).key != "experiment"]
    choices = experiment_choices(arguments) or [f"experiment={n}" for n in compose.experiments()]
    by_name: dict[str, tuple[Study, Options]] = {}
    for choice in choices:
        study, options = _study_and_options(compose.outline((choice, *others)))
        if study.name not in by_name or len(study.figures) > len(by_name[study.name][0].figures):
            by_name[study.name] = study, options
    return [*by_name.values()]


def _study_and_options(config: DictConfig) -> tuple[Study, Options]:
    values = _to_dict(config, ["study", *Options.model_fields])
    return checked(Study, values.pop("study", {}), "study"), checked(Options, values)


def _build_experiment(
    compose: Composer, fixed: tuple[str, ...], named: Mapping[str, Axis], swept: Sequence[str]
) -> Experiment:
    config = compose.outline(fixed)
    compose.refuse_hidden(_choices(config))
    values = _to_dict(config, ["plan", "exploratory"])
    study, options = _study_and_options(config)
    cells: dict[str, Cell] = {}
    identities, choices = Identities(Path(options.root), study), set[str]()
    for point, keys, seeds in composed_points(compose, fixed, named):
        compose.refuse_hidden(_choices(point) - choices)
        choices |= _choices(point)
        for cell in _build_cells(point, keys, seeds, identities, options):
            for relative in _lineage(cell):
                cells.setdefault(relative.name, relative)
    typed = [f"{override.prefix}={','.join(override.values)}" for override in named.values()]
    typed += [
        argument
        for argument in fixed[1:]
        if axis(argument).key.split(".")[0] not in Options.model_fields
    ]
    point_values = {key: _swept_value(config, key, fixed) for key in swept}
    ordered = sorted(_disambiguate(cells.values()), key=lambda cell: cell.phase)
    return Experiment(
        name=config.hydra.runtime.choices.experiment.removesuffix(".yaml"),
        study=study,
        plan=checked(study.plan.load(), values["plan"], "plan"),
        options=options,
        cells=[replace(cell, swept=point_values) for cell in ordered] if swept else ordered,
        overrides=tuple(typed),
        compose=compose,
        exploratory=checked(_Declaration, {"exploratory": values["exploratory"]}).exploratory,
        choices=frozenset(choices),
        swept=point_values,
    )


def _choices(config: DictConfig) -> set[str]:
    return {f"{group}/{name}" for group, name in config.hydra.runtime.choices.items() if name}


def _swept_value(config: DictConfig, key: str, fixed: Sequence[str]) -> Any:
    """Return a group's option, number or string as the config has it, and other values as typed."""
    if choice := config.hydra.runtime.choices.get(key):
        return choice
    with isolated_hydra(config):
        value = OmegaConf.select(config, key, default=None)
    if isinstance(value, str | int | float):
        return value
    return next(
        axis(argument).values[0] for argument in reversed(fixed) if axis(argument).key == key
    )


def _build_cells(
    config: DictConfig,
    keys: Sequence[str],
    seeds: Sequence[str],
    identities: Identities,
    options: Options,
) -> Iterator[Cell]:
    choices, values, study = config.hydra.runtime.choices, _to_dict(config), identities.study
    if values["condition_of"] != study.name:
        raise UsageError(
            f"The condition '{choices.condition}' is not of the study {study.name}: "
            f"condition/{choices.condition}.yaml has condition_of={values['condition_of']!r}."
        )
    axes = {key: choices.get(key) or _select(values, key) for key in keys}
    recipe = {key: value for key, value in values.items() if key not in OUTSIDE_RECIPE}
    recipe_class = study.recipe.load()
    for typed_seed in seeds:
        seed = int(typed_seed) if typed_seed.removeprefix("-").isdecimal() else typed_seed
        full = checked(recipe_class, {**recipe, "condition": choices.condition, "seed": seed})
        yield Cell(identities, {**axes, "seed": seed}, full, options.accept_stale)


def _disambiguate(cells: Collection[Cell]) -> Iterator[Cell]:
    """Add a `recipe` axis where labels clash, as they can for parents, which have only two axes."""
    labels = Counter(cell.label for cell in cells)
    for cell in cells:
        recipe = {"recipe": cell.name.rpartition("-")[2]}
        yield replace(cell, axes={**cell.axes, **recipe}) if labels[cell.label] > 1 else cell


def _lineage(cell: Cell) -> list[Cell]:
    return [*_lineage(cell.parent), cell] if cell.parent else [cell]


def _to_dict(config: DictConfig, keys: Sequence[str] = ()) -> dict[str, Any]:
    """Return the resolved values of these top-level keys, or of all but `hydra` and `seed`."""
    # `seed` stays missing here, so that an interpolation of it fails rather than reads one value.
    values = {}
    with isolated_hydra(config):
        for key in map(str, config):
            if key in keys if keys else key not in ("hydra", "seed"):
                value = config[key]
                if OmegaConf.is_config(value):
                    value = OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
                values[key] = value
    return values


def _select(values: Any, key: str) -> Any:
    for name in key.split("."):
        values = values[name]
    return values
