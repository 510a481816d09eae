"""Hydra's flags that show something and run nothing: `--cfg`, `--info` and the two helps."""

import argparse
from collections.abc import Sequence

from hydra._internal.hydra import Hydra
from omegaconf import OmegaConf

from common.errors import UsageError
from common.experiment.command_line import Parser
from common.experiment.composer import Composer
from common.experiment.config_folder import PRIMARY
from common.experiment.grid import axis
from common.experiment.hydra_state import isolated_hydra, restoring_root_logger
from common.experiment.points import first_cell

_INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


def add_flags(parser: Parser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--help", "-h", action="store_true", help="Show the groups and the keys")
    add("--hydra-help", action="store_true", help="Show this")
    add("--cfg", "-c", choices=("job", "hydra", "all"), help="Show a cell's config [job|hydra|all]")
    add("--info", "-i", nargs="?", const="all", choices=_INFO, help=f"Show [{'|'.join(_INFO)}]")
    parser.add_argument("--resolve", action="store_true", help="With --cfg: resolve ${...}")
    parser.add_argument("--package", "-p", help="With --cfg: show only this key")


def wants_showing(flags: argparse.Namespace) -> bool:
    if (flags.resolve and not (flags.cfg or flags.help)) or (flags.package and not flags.cfg):
        raise UsageError("--resolve and --package go with --cfg, as in `--cfg job --resolve`.")
    return bool(flags.help or flags.hydra_help or flags.cfg or flags.info)


def show(
    flags: argparse.Namespace,
    parser: Parser,
    compose: Composer,
    task: Sequence[str],
    launcher: Sequence[str],
) -> None:
    """Show the first cell of a grid or a sweep, where Hydra would refuse to show any."""
    overrides = [*first_cell(compose, task), *launcher]
    config = compose(tuple(overrides))
    with isolated_hydra(config), restoring_root_logger():
        hydra = Hydra("withheld", compose.loader)
        if flags.hydra_help:
            hydra.hydra_help(PRIMARY, parser, argparse.Namespace(overrides=[]))
        elif flags.help:
            arguments = argparse.Namespace(overrides=overrides, resolve=flags.resolve)
            hydra.app_help(PRIMARY, parser, arguments)
        elif flags.info:
            hydra.show_info(flags.info, PRIMARY, overrides)
        else:
            shown = hydra.get_sanitized_cfg(config.copy(), flags.cfg)
            package = None if flags.package == "_global_" else flags.package
            if package and OmegaConf.select(shown, package) is None:
                raise UsageError(f"--cfg {flags.cfg} holds no value at '{package}'.")
            single = {
                given.key for given in map(axis, [*task, *launcher]) if len(given.values) == 1
            }
            chosen = [text for text in overrides if axis(text).key not in single]
            if chosen and not package:
                print(f"# The first cell: {' '.join(chosen)}")
            hydra.show_cfg(PRIMARY, overrides, flags.cfg, package, flags.resolve)
