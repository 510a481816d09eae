"""Composing the experiment that an archive holds, with the code and the plan installed here."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from common import input_file
from common.errors import UsageError
from common.experiment.compose import Experiment, compose_experiments
from common.experiment.composer import Composer
from common.experiment.grid import axis, quoted
from common.experiment.options import Options
from common.files import check_writable
from common.store.archive import REPORT, unpack

# Only overrides with plain values are replayed, since those name no code, file or interpolation.
_PLAIN_OVERRIDE = re.compile(r"\+{0,2}[a-z][\w.]*=[\w.,:+\-\[\]{} ]*")
_UNSAFE_WORDS = ("study", "hydra", "experiment", "file", "_target_", *Options.model_fields)


class NotInstalled(Exception):
    """The archive's study is not here, but its rendered report is in the folder `report`."""

    def __init__(self, report: Path) -> None:
        self.report = report


def import_experiment(
    compose: Composer, arguments: Sequence[str], archive: Path, root: Path
) -> Experiment:
    """Unpack an archive and compose its experiment, or the one that `arguments` name."""
    if not archive.is_file():
        raise UsageError(f"There is no archive {archive}.")
    check_writable(root)
    store, record = unpack(archive, root)
    line = [f"experiment={record['experiment']}", *map(str, record["overrides"])]
    typed = [argument for argument in arguments if axis(argument).key != "root"]
    if not any(axis(argument).key == "experiment" for argument in typed):
        if record.get("report") and record["experiment"] not in compose.experiments():
            raise NotInstalled(store / REPORT)
        _check_harmless(record, compose, line)
        typed = [*line, *typed]
    switches = [f"{key}={record[key] is True}" for key in ("accept_stale", "unseal")]
    input_file.absent.update(record.get("inputs", {}))
    experiments = compose_experiments(compose, [*switches, *typed, f"root={quoted(str(store))}"])
    if len(experiments) > 1 or not experiments[0].is_plan_of(record | {"plan": record["identity"]}):
        raise UsageError(
            f"{archive} holds other runs or another plan than that. It was exported at commit "
            f"{record['commit']} with: {shlex.join(line)}"
            + f"\nIts report as exported: {store / REPORT / 'report.html'}"
            * ("report" in record)
        )
    return experiments[0]


def _check_harmless(record: dict[str, Any], compose: Composer, line: Sequence[str]) -> None:
    if record["experiment"] not in compose.experiments():
        raise UsageError(
            f"The archive holds {record['experiment']!r}, which is not an experiment here. "
            "Add its configs with --config-dir."
        )
    for override in line[1:]:
        if not _PLAIN_OVERRIDE.fullmatch(override) or set(re.findall(r"\w+", override)) & set(
            _UNSAFE_WORDS
        ):
            raise UsageError(
                f"The archive was made with the override {override!r}, which could name code or a "
                f"file. If you trust it, add these to the command: {shlex.join(line)}"
            )
