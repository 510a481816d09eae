"""The experiment that an archive holds. Its code and its plan are those installed here."""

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

# Plain values of scientific keys. These can name no code, no file and no interpolation.
_HARMLESS = re.compile(r"\+{0,2}[a-z][\w.]*=[\w.,:+\-\[\]{} ]*")
_NOT_SCIENCE = ("study", "hydra", "experiment", "file", "_target_", *Options.model_fields)


class NotInstalled(Exception):
    """The archive's study is not here, but its rendered report is in the folder `report`."""

    def __init__(self, report: Path) -> None:
        self.report = report


def imported(compose: Composer, arguments: Sequence[str], archive: Path, root: Path) -> Experiment:
    """Where no experiment is typed, it and its overrides come from the archive."""
    if not archive.is_file():
        raise UsageError(f"There is no archive {archive}.")
    check_writable(root)
    store, record = unpack(archive, root)
    line = [f"experiment={record['experiment']}", *map(str, record["overrides"])]
    typed = [text for text in arguments if axis(text).key != "root"]
    if not any(axis(text).key == "experiment" for text in typed):
        if record.get("report") and record["experiment"] not in compose.experiments():
            raise NotInstalled(store / REPORT)
        _check_harmless(record, compose, line)
        typed = [*line, *typed]
    switches = [f"{key}={record[key] is True}" for key in ("accept_stale", "unseal")]
    input_file.absent.update(record.get("inputs", {}))
    found = compose_experiments(compose, [*switches, *typed, f"root={quoted(str(store))}"])
    if len(found) > 1 or not found[0].is_plan_of(record | {"plan": record["identity"]}):
        raise UsageError(
            f"{archive} holds other runs or another plan than that. It was exported at commit "
            f"{record['commit']} with: {shlex.join(line)}"
            + f"\nIts report as exported: {store / REPORT / 'report.html'}"
            * ("report" in record)
        )
    return found[0]


def _check_harmless(record: dict[str, Any], compose: Composer, line: Sequence[str]) -> None:
    if record["experiment"] not in compose.experiments():
        raise UsageError(
            f"The archive holds {record['experiment']!r}, which is not an experiment here. "
            "Add its configs with --config-dir."
        )
    for text in line[1:]:
        if not _HARMLESS.fullmatch(text) or set(re.findall(r"\w+", text)) & set(_NOT_SCIENCE):
            raise UsageError(
                f"The archive was made with the override {text!r}, which could name code or a "
                f"file. If you trust it, add these to the command: {shlex.join(line)}"
            )
