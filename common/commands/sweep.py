"""The table that ends a sweep, for `run`, `report` and `status`."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from common.commands.request import Request
from common.experiment.compose import Experiment
from common.experiment.grid import effective_overrides
from common.files import digest, write_bytes
from common.reporting.formats import table_files
from common.reporting.kept import SWEEPS
from common.reporting.sweep import Sweep


def swept_keys(request: Request) -> list[str]:
    """The keys that were typed with several values, other than those that every report compares."""
    typed = [axis.key for axis in effective_overrides(request.arguments) if len(axis.values) > 1]
    return [key for key in typed if key not in ("experiment", "condition", "seed")]


def sweeps(
    request: Request, experiments: Sequence[Experiment], metrics: Sequence[Mapping[str, float]] = ()
) -> Iterator[tuple[Experiment, Sweep]]:
    """A sweep for each experiment that was named, with the first of its points."""
    for name in dict.fromkeys(experiment.name for experiment in experiments):
        indices = [i for i, experiment in enumerate(experiments) if experiment.name == name]
        points = [experiments[i] for i in indices]
        yield (
            points[0],
            Sweep(points, swept_keys(request), metrics and [metrics[i] for i in indices]),
        )


def write_sweep(experiment: Experiment, sweep: Sweep) -> Path:
    """Returns the folder that holds the table as LaTeX, Markdown and CSV."""
    name = digest([experiment.identity, [setting.values for setting in sweep.settings]])[:12]
    folder = experiment.root / "reports" / experiment.name / SWEEPS / name
    for file, text in table_files(sweep.table(), experiment.name).items():
        write_bytes(folder / file, text.encode())
    return folder
