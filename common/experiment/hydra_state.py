"""Using Hydra without disturbing another Hydra application or another thread."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from hydra import version
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from common.errors import UsageError
from common.turns import exclusively

VERSION_BASE = "1.3"


@contextmanager
def isolated_hydra(config: DictConfig | None = None) -> Iterator[None]:
    """Set Hydra's process-wide state aside until the end. Config errors become `UsageError`s.

    `${hydra:...}` reads from `config` meanwhile.
    """
    with exclusively(), plain_errors():
        current, job, base = HydraConfig.instance(), JobRuntime(), version.getbase()
        earlier = current.cfg, job.conf.copy()
        current.cfg = config  # type: ignore[assignment]
        version.setbase(VERSION_BASE)
        try:
            yield
        finally:
            current.cfg, job.conf = earlier
            version.VersionBase.instance().version_base = base


@contextmanager
def restoring_root_logger() -> Iterator[None]:
    """Undo `--info`, which makes every library log to the screen from then on."""
    root = logging.getLogger()
    level, handlers = root.level, [*root.handlers]
    try:
        yield
    finally:
        root.setLevel(level)
        root.handlers[:] = handlers


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise UsageError(_one_line(error)) from None


def _one_line(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).strip().splitlines()]
    if isinstance(error, OmegaConfBaseException) and error.full_key:
        return f"Bad value for '{error.full_key}': {lines[0]}"
    cause = [_one_line(error.__cause__)] if error.__cause__ else []
    return " ".join([*lines, *cause])
