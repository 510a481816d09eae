"""Hydra's view of the config folders, those of `--config-dir` included."""

import posixpath
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

CONFIGS = Path(__file__).parents[2] / "conf"


class Composer:
    """Composes the config for a tuple of overrides, and caches the result."""

    def __init__(self, loader: ConfigLoader, config_name: str) -> None:
        self._loader, self._config_name = loader, config_name
        self._composed: dict[tuple[str, ...], DictConfig] = {}
        self._configs: dict[str, Any] = {}

    def __call__(self, overrides: tuple[str, ...]) -> DictConfig:
        if overrides not in self._composed:
            config = self._loader.load_configuration(self._config_name, [*overrides], RunMode.RUN)
            self._composed[overrides] = config
        return self._composed[overrides]

    def experiments(self) -> dict[str, str]:
        """Return the description of each experiment, by name."""
        sources = (s for s in self._loader.get_sources() if s.available())
        paths = {
            p for s in sources if s.is_group("experiment") for p in _config_paths(s, "experiment")
        }
        return {
            path.removeprefix("experiment/"): self._read_config(path).get("description", "")
            for path in sorted(paths)
        }

    def study_of(self, path: str, depth: int = 8) -> str | None:
        """Return the study that a config names or includes, if that shows without composing."""
        values = self._read_config(path)
        if isinstance(study := values.get("study"), dict) and "name" in study:
            return None if "$" in str(study["name"]) else str(study["name"])
        included = [entry for entry in values.get("defaults", ()) if entry != "_self_"]
        files = [entry for entry in included if isinstance(entry, str)]
        if not depth or not all(entry.startswith("/") for entry in files):
            return None
        names = {self.study_of(entry[1:], depth - 1) for entry in files}
        return names.pop() if len(names) == 1 else None

    def files(self, paths: Iterable[str]) -> set[Path]:
        """Return the files of these configs, and of the configs that they include by name."""
        files, queue = set(), [path for path in paths if not path.startswith("hydra/")]
        while queue:
            path = queue.pop().removesuffix(".yaml")
            source = self._source(path)
            if source and (file := Path(source.path, f"{path}.yaml")) not in files:
                files.add(file)
                names = [
                    e for e in self._read_config(path).get("defaults", ()) if isinstance(e, str)
                ]
                queue += [posixpath.join("/", path, "..", name) for name in names]
                queue = [posixpath.normpath(queued).lstrip("/") for queued in queue]
        return {file for file in files if file.exists()}

    def _source(self, path: str) -> ConfigSource | None:
        sources = self._loader.get_sources()
        return next((s for s in sources if s.available() and s.is_config(path)), None)

    def _read_config(self, path: str) -> dict[str, Any]:
        if path not in self._configs:
            source = self._source(path)
            self._configs[path] = source and OmegaConf.to_container(source.load_config(path).config)
        return self._configs[path] or {}


def _config_paths(source: ConfigSource, group: str) -> Iterator[str]:
    yield from (f"{group}/{name}" for name in source.list(group, ObjectType.CONFIG))
    for name in source.list(group, ObjectType.GROUP):
        yield from _config_paths(source, f"{group}/{name}")
