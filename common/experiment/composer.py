"""Hydra's view of the config folders, those of `--config-dir` included."""

from collections.abc import Iterator
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig


class Composer:
    def __init__(self, loader: ConfigLoader, config_name: str) -> None:
        self._loader, self._config_name = loader, config_name
        self._composed: dict[tuple[str, ...], DictConfig] = {}

    def __call__(self, overrides: tuple[str, ...]) -> DictConfig:
        if overrides not in self._composed:
            config = self._loader.load_configuration(self._config_name, [*overrides], RunMode.RUN)
            self._composed[overrides] = config
        return self._composed[overrides]

    def experiments(self) -> dict[str, str]:
        """The description of each experiment, by name."""
        found: dict[str, str] = {}
        for source in self._loader.get_sources():
            if source.available() and source.is_group("experiment"):
                for path in _files(source, "experiment"):
                    config: Any = source.load_config(path).config
                    found.setdefault(
                        path.removeprefix("experiment/"), config.get("description", "")
                    )
        return dict(sorted(found.items()))


def _files(source: ConfigSource, group: str) -> Iterator[str]:
    yield from (f"{group}/{name}" for name in source.list(group, ObjectType.CONFIG))
    for name in source.list(group, ObjectType.GROUP):
        yield from _files(source, f"{group}/{name}")
