"""Using Hydra without disturbing another Hydra application, and putting its errors plainly."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from hydra import version
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from common.errors import UsageError

VERSION_BASE = "1.3"


@contextmanager
def isolated_hydra() -> Iterator[None]:
    """Set Hydra's process-wide state aside until the end. Config errors become `UsageError`s."""
    application, config, base = GlobalHydra.instance(), HydraConfig.instance(), version.getbase()
    earlier = application.hydra, config.cfg
    application.hydra = None
    version.setbase(VERSION_BASE)
    try:
        yield
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        raise UsageError(_plain_message(error)) from None
    finally:
        GlobalHydra.instance().hydra, HydraConfig.instance().cfg = earlier
        version.VersionBase.instance().version_base = base


def _plain_message(error: Exception) -> str:
    from common.settings import ONE_DEVICE, unknown_key

    text = str(error).partition("\nConfig search path")[0].strip()
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        if error.missing_cfg_file.startswith("experiment/"):
            name = error.missing_cfg_file.removeprefix("experiment/")
            return f"Unknown experiment '{name}'. `withheld list` shows them."
        group, _, name = error.missing_cfg_file.rpartition("/")
        if group == "trainer" and re.search("ddp|fsdp|deepspeed", name):
            return f"There is no trainer={name}: {ONE_DEVICE}."
        return f"Unknown {group} '{name}'. Choose from: {', '.join(error.options or ())}."
    if isinstance(error, OverrideParseException):
        return f"Cannot read the override '{error.override}': {text.splitlines()[0]}"
    if key := re.match(r"Could not override '([^']+)'", text):
        return unknown_key(key[1])
    return f"{text}\n{error.__cause__}" if error.__cause__ else text
