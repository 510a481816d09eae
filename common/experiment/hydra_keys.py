"""Refusing the settings under `hydra` that would have no effect here, with what to use instead."""

from collections.abc import Mapping
from typing import Any

from common.errors import UsageError
from common.experiment.grid import Axis

SWEEPS = "Sweep on the command line, as in trainer.lr=1e-3,3e-3, or in the experiment's `grid`."
_OUTPUTS = "All output goes under root=<folder>."
_REMEDIES = {
    "sweeper": SWEEPS,
    "run": _OUTPUTS,
    "sweep": _OUTPUTS,
    "output_subdir": _OUTPUTS,
    "searchpath": "Add a folder of configs with --config-dir=<folder>.",
    "mode": "Every command runs a grid. To run one cell, give one condition and one seed.",
}
_ALREADY_SO = ("hydra/sweeper=basic", "hydra.mode=MULTIRUN")


def unsupported(key: str) -> str:
    section = [*key.replace("/", ".").split("."), ""][1]
    remedy = _REMEDIES.get(section, "Of Hydra's own settings, only the launcher's apply.")
    return f"'{key}' is not supported. {remedy}"


def refuse_hydra_override(override: Axis) -> None:
    if all(text in _ALREADY_SO for text in override.overrides()):
        return
    if override.key.replace("/", ".").split(".")[:2] != ["hydra", "launcher"]:
        raise UsageError(unsupported(override.key))
    if len(override.values) > 1:
        as_list = f"{override.prefix}=[{','.join(override.values)}]"
        remedy = "Name one." if "/" in override.key else f"For a list, write '{as_list}'."
        raise UsageError(f"'{override.key}' cannot be swept. {remedy}")


def unsupported_in(config: Mapping[Any, Any]) -> list[str]:
    """Return the keys under `hydra`, other than the launcher's, that a config file sets."""
    settings, defaults = config.get("hydra"), config.get("defaults")
    keys = [f"hydra.{name}" for name in settings] if isinstance(settings, dict) else []
    for entry in defaults if isinstance(defaults, list) else ():
        for group, option in entry.items() if isinstance(entry, dict) else ():
            key = str(group).rpartition(" ")[2].lstrip("/")
            if key.startswith("hydra/") and f"{key}={option}" not in _ALREADY_SO:
                keys.append(key)
    return [key for key in keys if key not in ("hydra.launcher", "hydra/launcher")]
