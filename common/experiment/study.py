"""A study as its config declares it: two settings classes and five stages, all found by name."""

import functools
import importlib.util
import pkgutil
import sys
from typing import Any, Literal

from pydantic import StrictBool

from common.code.loaded import importing, targets
from common.code.sources import check_defined
from common.errors import UsageError
from common.settings import Name, Settings, Targeted

# The precision that a package set when it was imported, by its name. Each job sets it again.
MATMUL_PRECISIONS: dict[str, str] = {}


class Target(Targeted):
    def load(self) -> Any:
        return load(self.target)


class Extra(Settings):
    """An optional part of the installation, detected by a module that it installs."""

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
    figures: tuple[str, ...]  # the figures of its report that the dashboard shows
    best: Literal["highest", "lowest"] | None = None  # of the main curve, if its name does not tell
    fetch: Target | None = None  # takes a recipe, and downloads what its stages will read
    extra: Extra | None = None
    one_try: StrictBool = False  # other code may not try again at labels that a plan has opened
    # Each data.seed draws other test examples, so the seal need not generate and compare them.
    labels_follow_seed: StrictBool = False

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
    targets.add(target)
    before = _matmul_precision()
    with importing():
        resolved = pkgutil.resolve_name(target)
    if _matmul_precision() != before:
        MATMUL_PRECISIONS[target.partition(".")[0]] = _matmul_precision()
    return resolved


def _matmul_precision() -> str:
    torch = sys.modules.get("torch")
    return torch.get_float32_matmul_precision() if torch else "highest"
