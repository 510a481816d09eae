"""Composing a command line from Python as a new command would, at any time and in any thread."""

import argparse
import functools
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.utils import setup_globals

from common.code.reload import forget_edited_code
from common.errors import UsageError
from common.experiment import composer, study
from common.experiment.compose import Experiment, compose_experiments
from common.experiment.hydra_state import isolated_hydra

_lock = threading.RLock()  # Hydra's state and the record of what stages load are process-wide


@contextmanager
def exclusively() -> Iterator[None]:
    with _lock, isolated_hydra():
        yield


def split_config_dir(arguments: Sequence[str]) -> tuple[Path | None, list[str]]:
    """The folder of `--config-dir`, and the overrides."""
    parser = argparse.ArgumentParser(add_help=False, exit_on_error=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd")
    parser.add_argument("--multirun", "-m", action="store_true")
    try:
        flags, overrides = parser.parse_known_args([*map(str, arguments)])
    except argparse.ArgumentError as error:
        raise UsageError(f"Bad {error}.") from None
    if odd := [word for word in overrides if word.startswith("-")]:
        raise UsageError(f"`experiment` takes overrides and --config-dir, and not {odd[0]}.")
    folder = Path(flags.config_dir).expanduser().absolute() if flags.config_dir else None
    if folder and not folder.is_dir():
        raise UsageError(f"--config-dir names {folder}, which is not a folder.")
    return folder, overrides


def compose(config_dir: Path | None, overrides: Sequence[str]) -> list[Experiment]:
    """Compose from the YAML and the code as they are now. Call this within `exclusively`."""
    folders = (composer.CONFIGS, *filter(None, [config_dir]))
    stamps = tuple((p, p.stat().st_ctime_ns) for f in folders for p in f.rglob("*.yaml"))
    _follow_edits()
    experiments = compose_experiments(_composer(folders, stamps), overrides)
    if _follow_edits():  # of modules that the user imported before this first call
        experiments = compose_experiments(_composer(folders, stamps), overrides)
    if experiments[0].options.archive is not None:
        raise UsageError("Only `withheld report` reads an archive.")
    return experiments


def _follow_edits() -> bool:
    if edited := forget_edited_code():
        study.load.cache_clear()
    return edited


@functools.lru_cache(maxsize=8)
def _composer(folders: tuple[Path, ...], stamps: object) -> composer.Composer:
    """`stamps` is only a part of the cache's key, so that an edited file is read again."""
    setup_globals()
    search_path = create_config_search_path(str(folders[0]))
    for folder in folders[1:]:
        search_path.prepend("command-line", f"file://{folder}", SearchPathQuery(provider="schema"))
    return composer.Composer(ConfigLoaderImpl(search_path), "config")
