"""Hydra's composition errors, reworded to name the cause and the remedy."""

import re
from collections.abc import Sequence

from hydra.errors import HydraException, MissingConfigException

from common.errors import UsageError
from common.experiment.config_folder import ConfigFolder
from common.settings import ONE_DEVICE, unknown_key


class UnknownKey(UsageError):
    def __init__(self, key: str) -> None:
        message = unknown_key(key)
        if message.startswith("Unknown"):
            message += f"\nA setting that the study has and its YAML lacks is added as +{key}=..."
        super().__init__(message)
        self.key = key


def reworded(error: Exception, folders: Sequence[ConfigFolder]) -> Exception:
    text = str(error)
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        return UsageError(_missing(error.missing_cfg_file, error.options or (), folders))
    if key := re.match(r"Could not override '([^']+)'.*defaults list", text, re.DOTALL):
        return UsageError(f"The defaults here have no group '{key[1]}'. +{key[1]}=... adds one.")
    if key := re.match(r"Error merging override \+*(.*)", text):
        return UsageError(f"Cannot apply {key[1]}: {str(error.__cause__).splitlines()[0]}.")
    if key := re.match(r"Could not override '([^']+)'", text):
        cause = error.__cause__
        return UnknownKey(getattr(cause, "full_key", None) or key[1])  # a dict names its bad key
    if key := re.match(r"Could not append to config. An item is already at '([^']+)'", text):
        return UsageError(f"'{key[1]}' has a value already. Write {key[1]}=... without the +.")
    if key := re.match(r"Multiple values for (\S+)\. |force-add .*'\+\+([^=]+)=", text):
        group = key[1] or key[2]
        return UsageError(
            f"'{group}' is in the defaults already. Write {group}=... without +, "
            f"or in a file's defaults `override /{group}: ...`."
        )
    return error if isinstance(error, HydraException) else UsageError(text)


def _missing(path: str, options: Sequence[str], folders: Sequence[ConfigFolder]) -> str:
    for folder in folders:
        for file in folder.misnamed(path):
            wanted = folder.file(path.removesuffix(".yml")).name
            if file.name != wanted:
                return f"Hydra reads only .yaml files. Rename {file} to {wanted}."
    if path.startswith("experiment/"):
        name = path.removeprefix("experiment/")
        return f"Unknown experiment '{name}'. `withheld list` shows them; --config-dir adds yours."
    group, _, name = path.rpartition("/")
    if group == "trainer" and re.search("ddp|fsdp|deepspeed", name):
        return f"There is no trainer={name}: {ONE_DEVICE}."
    if not options:
        return f"No config folder holds {path}.yaml."
    return f"Unknown {group} '{name}'. Choose from: {', '.join(options)}."
