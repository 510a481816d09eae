"""Hydra's view of the config folders, those of `--config-dir` included."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.object_type import ObjectType
from hydra.core.utils import setup_globals
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from common.errors import UsageError
from common.experiment.config_folder import PRIMARY, YAML_ENDING, ConfigFolder
from common.experiment.grid import axis, parse
from common.experiment.hydra_state import isolated_hydra
from common.experiment.override_errors import reworded

CONFIGS = Path(__file__).parents[2] / "conf"
_ADDED = "command-line"  # Hydra's name for the provider of `--config-dir`


class Composer:
    """Composes the config for a tuple of overrides, and caches the result."""

    def __init__(self, config_dirs: Sequence[Path] = ()) -> None:
        self.loader = _loader(config_dirs)
        self.folders = [s for s in self.loader.get_sources() if isinstance(s, ConfigFolder)]
        self._composed: dict[tuple[str, ...], DictConfig] = {}
        self._configs: dict[str, Any] = {}

    def __call__(self, overrides: tuple[str, ...]) -> DictConfig:
        if overrides not in self._composed:
            line = [*map(self._for_hydra, overrides)]
            with isolated_hydra():
                try:
                    config = self.loader.load_configuration(PRIMARY, line, RunMode.RUN)
                except (HydraException, ValueError) as error:
                    raise reworded(error, self.folders) from error.__cause__
            self._composed[overrides] = config
        return self._composed[overrides]

    def outline(self, overrides: Iterable[str]) -> DictConfig:
        """Compose before a cell is chosen, so accept the keys that its condition may yet bring."""
        return self(
            tuple(
                text
                if self.chooses_option(text) or axis(text).key.startswith("hydra")
                else f"++{text.lstrip('+')}"
                for text in overrides
            )
        )

    def is_group(self, key: str) -> bool:
        return bool(key) and self.loader.repository.group_exists(key.partition("@")[0])

    def chooses_option(self, override: str) -> bool:
        """Whether it names a file, as `model=small` does. `model={width:8}` is merged instead."""
        parsed = axis(override)
        return self.is_group(parsed.key) and not parsed.is_dict

    def _for_hydra(self, override: str) -> str:
        parsed, key = parse(override), axis(override).key
        if parsed.is_sweep_override():
            raise UsageError(f"'{key}' takes one value here, and not a sweep: {override}")
        if self.chooses_option(override) and not isinstance(parsed.value(), str):
            options = self.loader.get_group_options(parsed.key_or_group)
            names = ", ".join(self.experiment_names() if key == "experiment" else options)
            raise UsageError(f"Cannot use {override}. Give one name, or a,b to sweep, of: {names}.")
        return str(parsed.input_line)

    def experiment_names(self) -> list[str]:
        sources = (s for s in self.loader.get_sources() if s.available())
        paths = {
            p for s in sources if s.is_group("experiment") for p in _config_paths(s, "experiment")
        }
        return [path.removeprefix("experiment/") for path in sorted(paths)]

    def experiments(self) -> dict[str, str]:
        """Return the description of each experiment, by name."""
        return {
            name: self.read(f"experiment/{name}").get("description", "")
            for name in self.experiment_names()
        }

    def misnamed_experiments(self) -> list[Path]:
        """Return the files that look like experiments, but lack the `.yaml` that Hydra needs."""
        return [
            file
            for folder in self.folders
            for file in sorted(Path(folder.path, "experiment").rglob("[!.]*"))
            if YAML_ENDING.search(file.name)
            and file.suffix != ".yaml"
            and not file.parent.name.startswith(".")
        ]

    def refuse_hidden(self, paths: Iterable[str]) -> None:
        """Refuse a user's file that Hydra would pass over for an earlier one of the same name."""
        for path in sorted(paths):
            holders = [folder for folder in self.folders if folder.is_config(path)]
            for folder in holders[1:]:
                used, hidden = holders[0].file(path), folder.file(path)
                if folder.provider == _ADDED and used.read_bytes() != hidden.read_bytes():
                    raise UsageError(f"{hidden} is hidden by {used}. Give it another name.")

    def study_of(self, path: str, depth: int = 8) -> str | None:
        """Return the study that a config names or includes, if that shows without composing."""
        values = self.read(path)
        if isinstance(study := values.get("study"), dict) and "name" in study:
            return None if "$" in str(study["name"]) else str(study["name"])
        included = [entry for entry in values.get("defaults", ()) if entry != "_self_"]
        files = [entry for entry in included if isinstance(entry, str)]
        if not depth or not all(entry.startswith("/") for entry in files):
            return None
        names = {self.study_of(entry[1:], depth - 1) for entry in files}
        return names.pop() if len(names) == 1 else None

    def files(self, paths: Iterable[str]) -> set[Path]:
        return {*self.included(paths).values()}

    def included(self, paths: Iterable[str]) -> dict[str, Path]:
        """Return the file of each of these configs, and of those that they include by name."""
        files, queue = {}, [path for path in paths if not path.startswith("hydra/")]
        while queue:
            path = queue.pop().removesuffix(".yaml")
            if path not in files and (source := self._source(path)):
                files[path] = Path(source.path, f"{path}.yaml")
                names = [e for e in self.read(path).get("defaults", ()) if isinstance(e, str)]
                queue += [posixpath.join("/", path, "..", name) for name in names]
                queue = [posixpath.normpath(queued).lstrip("/") for queued in queue]
        return {path: file for path, file in files.items() if file.exists()}

    def _source(self, path: str) -> ConfigSource | None:
        sources = self.loader.get_sources()
        return next((s for s in sources if s.available() and s.is_config(path)), None)

    def read(self, path: str) -> dict[str, Any]:
        """Return what one file holds, without composing."""
        if path not in self._configs:
            source = self._source(path)
            self._configs[path] = source and OmegaConf.to_container(source.load_config(path).config)
        return self._configs[path] or {}


def _loader(config_dirs: Sequence[Path]) -> ConfigLoaderImpl:
    """Search `conf`, then each study's folder in it, then the user's folders."""
    setup_globals()
    search_path = create_config_search_path(str(CONFIGS))
    studies = [("withheld", folder.parent) for folder in sorted(CONFIGS.glob("*/condition"))]
    for provider, folder in [*studies, *((_ADDED, folder) for folder in config_dirs)]:
        search_path.prepend(provider, f"file://{folder}", SearchPathQuery(provider="schema"))
    loader = ConfigLoaderImpl(search_path)
    loader.repository.sources = [
        ConfigFolder(source.provider, source.full_path()) if source.scheme() == "file" else source
        for source in loader.get_sources()
    ]
    return loader


def _config_paths(source: ConfigSource, group: str) -> Iterator[str]:
    yield from (f"{group}/{name}" for name in source.list(group, ObjectType.CONFIG))
    for name in source.list(group, ObjectType.GROUP):
        yield from _config_paths(source, f"{group}/{name}")
