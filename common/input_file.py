"""A setting that names an input file or folder. Its content, not its path, identifies a run."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import model_validator

from common.code.contents import content_of
from common.errors import UsageError
from common.settings import Settings

# An archive is reported without its input files, so their recorded hashes stand here, by path.
absent: dict[str, str] = {}


class InputFile(Settings):
    """Written as a path in YAML. In a stage, pass it wherever a path is accepted."""

    path: str
    sha256: str

    @model_validator(mode="before")
    @classmethod
    def _hash_path(cls, path: Any) -> Any:
        if not isinstance(path, str | Path):
            return path
        try:
            content = absent.get(str(path)) or content_of(Path(path).expanduser())
        except OSError as error:
            raise ValueError(f"it cannot be read: {error.strerror}") from None
        return {"path": str(path), "sha256": content}

    def __fspath__(self) -> str:
        path = Path(self.path).expanduser()
        if content_of(path) != self.sha256:
            raise UsageError(f"{self.path} has changed since the command started. Run it again.")
        return str(path)

    def __str__(self) -> str:
        return os.fspath(self)


def inputs_in(config: Any) -> Iterator[Mapping[str, str]]:
    if _is_input(config):
        yield config
    elif isinstance(config, dict | list):
        for value in config.values() if isinstance(config, dict) else config:
            yield from inputs_in(value)


def by_content(config: Any) -> Any:
    """Return the settings with each input file replaced by its hash."""
    if _is_input(config):
        return config["sha256"]
    if isinstance(config, dict):
        return {key: by_content(value) for key, value in config.items()}
    return [*map(by_content, config)] if isinstance(config, list) else config


def _is_input(config: Any) -> bool:
    return isinstance(config, dict) and config.keys() == {"path", "sha256"}
