"""A study as its config declares it: two settings classes and five stages, all found by name."""

import functools
import importlib.util
import pkgutil
from collections.abc import Iterator
from typing import Any

from pydantic import StrictBool

from common.errors import UsageError
from common.settings import Name, Settings, Targeted
from common.store.code import check_defined, closure, code_hash, module_of

# These run every study.
ENGINE = ("common.training.alone", "common.training.packed", "common.launch.process")


class Target(Targeted):
    def load(self) -> Any:
        return load(self.target)


class Extra(Settings):
    """An optional part of the installation, known by a module that it brings."""

    name: Name
    module: Name

    def check(self) -> None:
        if importlib.util.find_spec(self.module) is None:
            raise UsageError(
                f"This needs {self.module}. Install it with: pip install 'withheld[{self.name}]'"
            )


class Study(Settings):
    name: Name
    recipe: Target
    plan: Target
    generate: Target
    train: Target
    predict: Target
    analyse: Target
    report: Target
    claims: tuple[str, ...]  # the names of its verdicts
    curves: tuple[str, ...]  # the columns of its history that the dashboard shows, main one first
    figures: tuple[str, ...]  # those of its report that the dashboard shows
    extra: Extra | None = None
    one_try: StrictBool = False  # other code may not try again at labels that a plan has opened

    @property
    def stages(self) -> list[str]:
        """The targets that decide a run."""
        return [stage.target for stage in (self.recipe, self.generate, self.train, self.predict)]

    def check_installed(self) -> None:
        if self.extra:
            self.extra.check()


@functools.cache
def load(target: str) -> Any:
    check_defined(target)
    return pkgutil.resolve_name(target)


def targets_in(config: Any) -> Iterator[str]:
    """Each `_target_` in a recipe, such as a condition's model class."""
    if isinstance(config, dict):
        for key, value in config.items():
            yield from [value] if key == "_target_" else targets_in(value)


@functools.cache
def data_code(study: Study) -> str:
    return code_hash(closure([module_of(study.generate.target)]))


@functools.cache
def run_code(study: Study, targets: tuple[str, ...]) -> str:
    """The hash of the code that generates, trains and predicts.

    Code that only this recipe names gets a second hash after a dash, so that a condition in a new
    file makes no other condition stale.
    """
    shared = closure([*ENGINE, *map(module_of, study.stages)])
    modules = [module_of(target) for target in targets if not target.startswith("torch.")]
    own = closure(modules, also_within=shared) - shared
    return code_hash(shared) + (f"-{code_hash(own)}" if own else "")
