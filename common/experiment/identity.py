"""The hashes that say which data, weights and predictions the current code would give.

A run's folder is `<weights>_<predictions>`. The first part starts with the hash of the code that
all of a study's cells share. Then comes a hash of what is this cell's own: the code that its recipe
names, its data's code, and its parent. So a condition in a new file makes no other condition stale.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common.code.loaded import ignore
from common.code.reach import Code, code_of
from common.code.sources import import_root, module_of
from common.experiment.study import Study
from common.files import digest
from common.settings import Settings
from common.store.revisions import Revisions
from common.store.runs import Run

# The code of `common` that takes part in each stage.
TRAINING = (
    "common.launch.stages.call_train",
    "common.launch.stages.conclude",
    "common.training.process.prepare_process",
    "common.launch.snapshots.Snapshots",
    "common.training.alone.train_alone",
    "common.training.packed.train_pack",
)
PREDICTING = ("common.launch.stages.call_predict", "common.launch.snapshots.predict_snapshots")
_TARGET = re.compile(r'"_target_": ("[^"]*")')
_READS_ANCESTORS = {"ancestor", "ancestors"}  # a workspace gives their predictions too


@dataclass(frozen=True)
class Version:
    """A stage's current code, and the revision of it that matches the files on disk."""

    revision: str
    code: Code
    defaults: dict[str, Any]  # of its settings
    parent: str | None = None  # the token of the parent run


def class_name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def targets_in(recipe: str) -> tuple[str, ...]:
    """Return each `_target_` in a recipe's JSON, such as a condition's model class."""
    return tuple(json.loads(f"[{','.join(_TARGET.findall(recipe))}]"))


class Identities:
    """Computes and caches the versions of one study in one store. Create one for each command."""

    def __init__(self, root: Path, study: Study) -> None:
        self.root, self.study = root, study
        ignore(root)
        self.home = import_root(module_of(study.train.target))
        self.revisions = Revisions(root, study.name, self.home)
        self.runs = root / "runs" / study.name
        self.cells: dict[str, Any] = {}  # the parents, by name, which many cells may share
        self.stale_codes: dict[str, bool] = {}  # whether runs of that code make a cell stale
        self._known: dict[object, Version] = {}

    def data(self, settings: type[Settings], targets: tuple[str, ...]) -> Version:
        if (settings, targets) not in self._known:
            generate = self.study.generate.target
            code = code_of((generate, class_name(settings), *targets))
            name = digest([generate, code.hash])[:10]
            self._known[settings, targets] = self._version(name, code, settings.defaults())
        return self._known[settings, targets]

    def _version(
        self, name: str, code: Code, defaults: dict[str, Any], parent: str | None = None
    ) -> Version:
        return Version(self.revisions.current(name, defaults, parent), code, defaults, parent)

    def weights(
        self,
        recipe: type[Settings],
        data: Version,
        targets: tuple[str, ...],
        parent: tuple[Run, str] | None,
    ) -> Version:
        """Return the version of the weights. `parent` is the parent's run, with its token."""
        key = recipe, data.revision, targets, parent
        if key not in self._known:
            study = self.study
            stages = (study.generate.target, study.train.target)
            roots = (*TRAINING, *stages, study.recipe.target)
            code = code_of((*roots, class_name(recipe), *targets))
            origin = token = None
            if parent:
                reads_predictions = not _READS_ANCESTORS.isdisjoint(code.attributes)
                run, token = parent
                origin = run.name, run.code if reads_predictions else run.weights_code
            shared = digest([stages, code_of(roots).hash])[:10]
            specific = digest([code.hash, data.revision, origin])[:10]
            self._known[key] = self._version(f"{shared}-{specific}", code, recipe.defaults(), token)
        return self._known[key]

    def predictions(self) -> Version:
        if "predictions" not in self._known:
            predict = self.study.predict.target
            code = code_of((*PREDICTING, predict, self.study.recipe.target))
            name = digest([predict, code.hash])[:8]
            self._known["predictions"] = self._version(name, code, {})
        return self._known["predictions"]
