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
    declared_grids,
    in_effect,
    points,
    quoted,
    refuse_beyond,
    refuse_overruled,
)
from common.experiment.identity import Identities
from common.experiment.options import Options
from common.experiment.study import Study
from common.files import digest
from common.input_file import by_content
from common.settings import AnalysisPlan, Settings, checked
from common.store.provenance import is_committed

OUTSIDE_RECIPE = {
    *Options.model_fields,
    *("description", "study", "condition_of", "grid", "plan", "exploratory"),
}


class _Declaration(Settings):
    exploratory: StrictBool


@dataclass(frozen=True)
class Experiment:
    name: str
    study: Study
    plan: AnalysisPlan
    options: Options
    cells: Sequence[Cell]  # parents before their children
    overrides: tuple[str, ...]  # as typed, but for `experiment` and the options
    compose: Composer
    exploratory: bool  # by its own declaration
    choices: frozenset[str]  # the config files that its cells were composed from, without `.yaml`
    swept: Mapping[str, Any]  # this experiment's value of each swept key that is no axis

    @property
    def root(self) -> Path:
        return Path(self.options.root)

    @property
    def home(self) -> Path:
        """The folder that the study's code is imported from."""
        return self.cells[0].identities.home

    @cached_property
    def whole_plan(self) -> dict[str, Any]:
        """Equal for equal runs under an equal analysis plan, however they were asked for."""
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
        """Whether an opening or an archive is of this plan.

        A threshold that its class has gained since does not count while it is at its default.
        """
        set_apart = by_content(self.plan.plain())
        if "whole_plan" not in record:  # format 1 hashed no more than this
            return record["plan"] == self._format_1_identity
        then, now = (
            {**plan, "thresholds": None} for plan in (record["whole_plan"], self.whole_plan)
        )
        thresholds = record["whole_plan"]["thresholds"], self.whole_plan["thresholds"]
        return then == now and _same_thresholds(*thresholds, set_apart)

    @cached_property
    def _format_1_identity(self) -> str:
        return digest([self.whole_plan["runs"], self.plan.plain(), self.study.analyse.target])[:12]

    def is_committed(self) -> bool:
        return is_committed(self.compose.files(self.choices))

    @cached_property
    def declared(self) -> "Experiment":
        """The experiment as its file declares it."""
        if not self.overrides:
            return self
        line = [f"experiment={self.name}", f"root={quoted(str(self.root))}"]
        return compose_experiments(self.compose, line)[0]

    @property
    def follows_plan(self) -> bool:
        same_stages = self.study == self.declared.study
        return same_stages and self.identity == self.declared.identity

    @property
    def confirms(self) -> bool:
        """Whether its report can be confirmatory."""
        return self.follows_plan and not self.exploratory

    @property
    def asked_cells(self) -> list[Cell]:
        """Without their parents, which are the same under development data."""
        parents = {cell.parent.name for cell in self.cells if cell.parent}
        return [cell for cell in self.cells if cell.name not in parents]

    @property
    def data_seeds(self) -> set[int]:
        return {cell.recipe.data.seed for cell in self.asked_cells}


def _same_thresholds(then: Any, now: Any, set_apart: Any) -> bool:
    """`set_apart` is the part of `now` that differs from its defaults."""
    if not (isinstance(then, dict) and isinstance(now, dict)):
        return bool(then == now)
    set_apart = set_apart if isinstance(set_apart, dict) else {}
    return then.keys() <= now.keys() and all(
        _same_thresholds(then[key], value, set_apart.get(key))
        if key in then
        else key not in set_apart
        for key, value in now.items()
    )


def compose_experiments(compose: Composer, arguments: Sequence[str]) -> list[Experiment]:
    """One experiment, or one for each value where a key that is no axis of its grid is swept."""
    typed = in_effect(arguments)
    choices = [each for each in typed if each.key == "experiment"]
    if not choices:
        raise UsageError("Name an experiment, as in experiment=<name>; `withheld list` shows them.")
    experiments = []
    for choice in choices[0].overrides():
        axes = {key for grid in grids_of(compose((choice,))) for key in grid}
        on_grid = {each.key: each for each in typed if each.key in axes}
        others = [each for each in typed if each.key not in (*axes, "experiment")]
        refuse_overruled(typed, axes)
        refuse_beyond(MAX_SETTINGS, "settings", [others])
        for fixed in itertools.product(*(each.overrides() for each in others)):
            swept = [each.key for each in others if len(each.values) > 1]
            experiments.append(_experiment(compose, (choice, *fixed), on_grid, swept))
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


def grids_of(config: DictConfig) -> list[dict[str, Axis]]:
    return declared_grids(OmegaConf.to_container(config)["grid"])  # type: ignore[index,call-overload]


def _experiment(
    compose: Composer, fixed: tuple[str, ...], named: Mapping[str, Axis], swept: Sequence[str]
) -> Experiment:
    config = compose(fixed)
    values = _plain(config)
    study, options = _study_and_options(config)
    cells: dict[str, Cell] = {}
    identities, choices = Identities(Path(options.root), study), set[str]()
    for setting, seeds in points(grids_of(config), named):
        point = compose((*fixed, *setting.values()))
        choices |= {
            f"{group}/{name}" for group, name in point.hydra.runtime.choices.items() if name
        }
        for cell in _cells(point, [*setting], seeds, identities, options):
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
        exploratory=checked(_Declaration, {"exploratory": values["exploratory"]}).exploratory,
        choices=frozenset(choices),
        swept={key: _swept_value(config, key, fixed) for key in swept},
    )


def _swept_value(config: DictConfig, key: str, fixed: Sequence[str]) -> Any:
    """A group's option, a number or a text as the config holds it, and anything else as typed."""
    if choice := config.hydra.runtime.choices.get(key):
        return choice
    value = OmegaConf.select(config, key, default=None)
    if isinstance(value, str | int | float):
        return value
    return next(axis(text).values[0] for text in reversed(fixed) if axis(text).key == key)


def _cells(
    config: DictConfig,
    keys: Sequence[str],
    seeds: Sequence[str],
    identities: Identities,
    options: Options,
) -> Iterator[Cell]:
    choices, values, study = config.hydra.runtime.choices, _plain(config), identities.study
    if values["condition_of"] != study.name:
        raise UsageError(f"The condition '{choices.condition}' is not of the study {study.name}.")
    axes = {key: choices.get(key) or _select(values, key) for key in keys}
    recipe = {key: value for key, value in values.items() if key not in OUTSIDE_RECIPE}
    kind = study.recipe.load()
    for text in seeds:
        seed = int(text) if text.removeprefix("-").isdecimal() else text
        full = checked(kind, {**recipe, "condition": choices.condition, "seed": seed})
        yield Cell(identities, {**axes, "seed": seed}, full, options.accept_stale)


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
