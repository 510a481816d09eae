"""Composing a command line from Python as a new command would, at any time and in any thread."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from common.code.reload import forget_edited_code, noting_fresh_code
from common.console import drop_absent_backend
from common.experiment import composer, study
from common.experiment.command_line import Parser, refuse_misplaced, split_overrides
from common.experiment.compose import Experiment, compose_experiments
from common.experiment.points import first_setting


def split_config_dirs(arguments: Sequence[str]) -> tuple[tuple[Path, ...], list[str]]:
    """Return the folders of `--config-dir`, and the overrides."""
    flags = Parser().read(arguments)
    return flags.config_dir, flags.words


def compose(config_dirs: tuple[Path, ...], overrides: Sequence[str]) -> list[Experiment]:
    """Compose from the YAML and the code as they are now. Call it within `exclusively`."""
    drop_absent_backend()
    files = (file for folder in (composer.CONFIGS, *config_dirs) for file in folder.rglob("*.yaml"))
    stamps = tuple((file, file.stat().st_ctime_ns) for file in files if file.exists())
    cached, (task, launcher) = _composer(config_dirs, stamps), split_overrides(overrides)
    refuse_misplaced(None, cached.outline((*first_setting(cached, task), *launcher)), task)
    _follow_edits()
    experiments = compose_experiments(cached, task)
    if _follow_edits():  # of modules that the user imported before this first call
        experiments = compose_experiments(cached, task)
    return experiments


@contextmanager
def following_edits() -> Iterator[None]:
    """Wrap a command, so that it sees the edits made since the last one in this process."""
    _follow_edits()
    with noting_fresh_code():
        yield


def _follow_edits() -> bool:
    if edited := forget_edited_code():
        study.load.cache_clear()
    return edited


@functools.lru_cache(maxsize=8)
def _composer(config_dirs: tuple[Path, ...], stamps: object) -> composer.Composer:
    """`stamps` is only a part of the cache's key, so that an edited file is read again."""
    return composer.Composer(config_dirs)
