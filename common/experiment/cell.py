"""A cell: one point of a grid, and where its run and its data lie."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from common.experiment.study import Study, data_code, run_code, targets_in
from common.settings import Recipe
from common.store.files import digest
from common.store.runs import Run


@dataclass(frozen=True, eq=False)
class Cell:
    root: Path
    study: Study
    axes: Mapping[str, Any]
    recipe: Recipe
    accept_stale: bool = False

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.recipe.plain()

    @cached_property
    def name(self) -> str:
        """Known before anything runs. The recipe holds the data's recipe and the parent's."""
        return f"{self.recipe.condition}-seed{self.recipe.seed}-{digest(self.config)[:12]}"

    @property
    def label(self) -> str:
        return " ".join(f"{key}={value}" for key, value in self.axes.items())

    @cached_property
    def run(self) -> Run:
        """The run under the present code, finished or not."""
        code = run_code(self.study, tuple(targets_in(self.config)))
        return Run(self.root.joinpath("runs", self.study.name, self.name, code))

    @cached_property
    def data_folder(self) -> Path:
        recipe = digest(self.recipe.dataset().plain())[:12]
        return self.root.joinpath("data", self.study.name, f"{recipe}-{data_code(self.study)}")

    @cached_property
    def parent(self) -> "Cell | None":
        recipe = self.recipe.parent()
        if recipe is None:
            return None
        axes = {"condition": recipe.condition, "seed": recipe.seed}
        return Cell(self.root, self.study, axes, recipe, self.accept_stale)

    @property
    def phase(self) -> int:
        return self.parent.phase + 1 if self.parent else 0

    def origin(self) -> dict[str, Any]:
        """What `clean` must know of a run before it has a manifest."""
        parent = self.parent and self.parent.result()
        folder = parent and {"folder": str(parent.folder.relative_to(self.root))}
        return {"stages": self.study.stages, "parent": folder}

    def result(self) -> Run | None:
        """The finished run that serves this cell, if there is one."""
        if self.run.done:
            return self.run
        return next(iter(self.run.versions()), None) if self.accept_stale else None
