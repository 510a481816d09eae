"""A cell: one point of a grid, and where its run and its data lie."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from common.code.loaded import loaded_by
from common.experiment.identity import Identities, Version, class_name, targets_in
from common.experiment.study import Study, load
from common.files import content_hash, digest
from common.input_file import by_content, inputs_in
from common.settings import Recipe, with_fp32
from common.store.runs import Run, State


@dataclass(frozen=True, eq=False)
class Cell:
    identities: Identities
    axes: Mapping[str, Any]
    recipe: Recipe
    accept_stale: bool = False
    swept: Mapping[str, Any] = field(default_factory=dict)  # values of swept keys outside the grid
    in_fp32: bool = False  # though its recipe says bf16; a worker decides this, by its device

    @classmethod
    def from_record(cls, identities: Identities, record: Mapping[str, Any], **fields: Any) -> Cell:
        """Rebuild a cell from a record that holds its `description()`."""
        recipe = load(record["class"]).model_validate(record["config"])
        return cls(identities, record.get("axes", {}), recipe, **fields)

    def description(self) -> dict[str, Any]:
        return {"class": class_name(type(self.recipe)), "config": self.config}

    @property
    def recipe_as_run(self) -> Recipe:
        """The recipe that the stages are given. The run is named after `recipe` in any case."""
        return with_fp32(self.recipe) if self.in_fp32 else self.recipe

    def as_it_ran(self, run: Run) -> Cell:
        """This cell, in the precision that a finished run of it had."""
        return replace(self, in_fp32=run.precision != self.recipe.trainer.precision)

    @property
    def root(self) -> Path:
        return self.identities.root

    @property
    def study(self) -> Study:
        return self.identities.study

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.recipe.plain()

    @cached_property
    def _json(self) -> str:
        return json.dumps(self.config, sort_keys=True)

    @property
    def targets(self) -> tuple[str, ...]:
        return targets_in(self._json)

    @cached_property
    def name(self) -> str:
        """The run's name, from a hash of the recipe, which includes the data's and the parent's."""
        prefix = f"{self.recipe.condition}-seed{self.recipe.seed}-"
        name = prefix + content_hash(self._json.encode())[:12]
        # Format 1 hashed the path of an input too.
        if not self.recipe.has_inputs() or (self.identities.runs / name).exists():
            return name
        return prefix + digest(by_content(self.config))[:12]

    @property
    def label(self) -> str:
        return " ".join(f"{key}={value}" for key, value in {**self.axes, **self.swept}.items())

    @cached_property
    def data_version(self) -> Version:
        settings = self.recipe.dataset()
        targets = targets_in(json.dumps(settings.plain(), sort_keys=True)) if self.targets else ()
        return self.identities.data(type(settings), targets)

    @cached_property
    def weights_version(self) -> Version:
        parent = (self.parent.run_for_children, self.parent.token) if self.parent else None
        return self.identities.weights(type(self.recipe), self.data_version, self.targets, parent)

    @cached_property
    def run(self) -> Run:
        """The run under the current code, finished or not."""
        code = f"{self.weights_version.revision}_{self.identities.predictions().revision}"
        return Run(self.identities.runs.joinpath(self.name, code))

    @cached_property
    def run_for_children(self) -> Run:
        """The run that this cell's children start from, or will once it is finished."""
        return self.result() or self.run

    @cached_property
    def token(self) -> str:
        """The id of the training that this cell's children start from."""
        run = self.result() or self.run_with_weights()
        return str(run.manifest["token"]) if run else "unfinished"

    @cached_property
    def data_folder(self) -> Path:
        recipe = digest(by_content(self.recipe.dataset().plain()))[:12]
        return self.root.joinpath("data", self.study.name, f"{recipe}-{self.data_version.revision}")

    @cached_property
    def parent(self) -> Cell | None:
        recipe = self.recipe.parent()
        if recipe is None:
            return None
        axes = {"condition": recipe.condition, "seed": recipe.seed}
        cell = Cell(self.identities, axes, recipe, self.accept_stale)
        parent: Cell = self.identities.cells.setdefault(cell.name, cell)
        return parent

    @property
    def phase(self) -> int:
        return self.parent.phase + 1 if self.parent else 0

    def origin(self) -> dict[str, Any]:
        """Return what `clean` must know about a run that has no manifest yet."""
        parent = self.parent and self.parent.result()
        folder = parent and {"folder": str(parent.folder.relative_to(self.root))}
        return {"stages": self.study.stages, "parent": folder, **self.description()}

    def versions(self) -> list[Run]:
        """List the cell's finished runs under any version of the code, newest first."""
        return [run for run in self.run.versions() if self.matches(run)]

    def matches(self, run: Run) -> bool:
        """Whether a run of the same name has this cell's stages and settings, defaults included."""
        defaults = self.weights_version.defaults
        same = self.identities.revisions.has_defaults(run.weights_code, defaults)
        return same and self._has_same_stages(run)

    def _has_same_stages(self, run: Run) -> bool:
        return (run.stages or self.study.stages)[1:] == self.study.stages[1:]

    def result(self) -> Run | None:
        """Return the finished run that counts for this cell, if there is one."""
        if self.run.done:
            return self.run
        return next(iter(self.versions()), None) if self.accept_stale else None

    def run_with_weights(self) -> Run | None:
        """Return a finished run with the weights that this cell needs, whatever its predictions."""
        same = (run for run in self.run.versions() if run.weights_code == self.run.weights_code)
        return next(same, None)

    def state(self) -> State:
        """Return the run's state, except that a run of other stages does not make it stale."""
        state = self.run.folder_state()
        if state is not State.PENDING:
            return state
        known = self.identities.stale_codes  # so that `status` reads one manifest for each code
        for run in self.run.siblings():
            if run.done:
                if run.code not in known:
                    same_weights = run.weights_code == self.run.weights_code
                    known[run.code] = same_weights or self._has_same_stages(run)
                if known[run.code]:
                    return State.STALE
        return state

    def shown_state(self) -> State:
        """Like `state`, but under `accept_stale` a cell with an old run counts as done."""
        return State.DONE if self.accept_stale and self.result() else self.state()

    def note_loads(self, stage: str, version: Version) -> None:
        """Record what the stage of this name has loaded, beside the hash of its code."""
        loads = loaded_by(stage, version.code, self._input_paths)
        self.identities.revisions.note(
            version.revision, version.code.files, version.defaults, loads, version.parent
        )

    @cached_property
    def _input_paths(self) -> list[str]:
        """The recipe's input files, whose content is already part of the run's name."""
        return [os.path.realpath(os.path.expanduser(e["path"])) for e in inputs_in(self.config)]
