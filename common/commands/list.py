"""`withheld list`: the experiments, one line each."""

import json
from collections.abc import Iterator

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigSource

from common.cli import Request


def main(request: Request) -> None:
    found = declared_experiments(request)
    if request.command.as_json:
        print(json.dumps([{"experiment": n, "description": d} for n, d in found.items()], indent=1))
        return
    width = max(map(len, found))
    for name, description in found.items():
        print(f"{name:<{width}}  {description}")


def declared_experiments(request: Request) -> dict[str, str]:
    """Each experiment's description. Those of `--config-dir` are included."""
    found: dict[str, str] = {}
    for source in request.hydra.config_loader.get_sources():
        if source.available() and source.is_group("experiment"):
            for path in _files(source, "experiment"):
                description = source.load_config(path).config.get("description", "")  # type: ignore[attr-defined]
                found.setdefault(path.removeprefix("experiment/"), description)
    return dict(sorted(found.items()))


def _files(source: ConfigSource, group: str) -> Iterator[str]:
    yield from (f"{group}/{name}" for name in source.list(group, ObjectType.CONFIG))
    for name in source.list(group, ObjectType.GROUP):
        yield from _files(source, f"{group}/{name}")
