"""An experiment's recorded result, which lies in `results/` beside the folder of its config."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from common.code.reach import code_of
from common.errors import WithheldError
from common.experiment.composer import Composer
from common.files import digest, read_record
from common.store.provenance import UNKNOWN

RECORD = "record.json"
Record = dict[str, Any]


def folder_of(compose: Composer, name: str) -> Path:
    configs = next(f for f in compose.folders if f.is_config(f"experiment/{name}"))
    return Path(configs.path).parent / "results" / name


def recorded(compose: Composer, name: str) -> Record | None:
    """A damaged record is left out with a warning, since no other result depends on it."""
    path = folder_of(compose, name) / RECORD
    try:
        return read_record(path, "Restore it from git.") if path.exists() else None
    except WithheldError as error:
        print(f"warning: the recorded result is left out. {error}", file=sys.stderr)
        return None


def describe_source(
    compose: Composer, targets: Sequence[str], configs: Sequence[str]
) -> dict[str, Any]:
    """Hash the code that `targets` reach and the values in `configs`, as they are now."""
    values = [
        {key: value for key, value in compose.read(path).items() if key != "description"}
        for path in configs
    ]
    hashed = digest([code_of((*targets,)).hash, values])[:12]
    return {"targets": [*targets], "configs": [*configs], "hash": hashed}


def is_current(compose: Composer, record: Mapping[str, Any]) -> bool:
    """Whether the code and the configs are those that made the recorded result."""
    if (source := record["source"]) is None:
        return False
    try:
        return bool(describe_source(compose, source["targets"], source["configs"]) == source)
    except WithheldError:  # a stage that is gone, or whose file no longer parses
        return False


def description_of(record: Mapping[str, Any]) -> str:
    kind = "result" if record["confirmatory"] else "exploratory result"
    commit = f", at commit {record['commit']}" * (record["commit"] != UNKNOWN)
    return f"{kind} recorded on {record['finished']} ({record['hardware']}{commit})"
