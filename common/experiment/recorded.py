"""An experiment's recorded result, which lies in `results/` beside the folder of its config."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from common.code.reach import code_of
from common.errors import WithheldError
from common.experiment.composer import Composer
from common.files import digest, read_record

RECORD = "record.json"
Record = dict[str, Any]


def folder_of(compose: Composer, name: str) -> Path:
    configs = next(f for f in compose.folders if f.is_config(f"experiment/{name}"))
    return Path(configs.path).parent / "results" / name


def recorded(compose: Composer, name: str) -> Record | None:
    path = folder_of(compose, name) / RECORD
    return (
        read_record(path, "Restore it from git, or delete its folder.") if path.exists() else None
    )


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


def cost_of(record: Mapping[str, Any]) -> str:
    minutes = record["worker_seconds"] / 60
    return f"{minutes:,.{int(minutes < 10)}f} worker-minutes on {record['hardware']}"
