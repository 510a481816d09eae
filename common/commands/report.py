"""`withheld report`: analyse stored runs and write the report. It never trains."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from common.commands.request import Request
from common.errors import UsageError
from common.experiment.compose import Experiment, compose_experiments


def main(request: Request) -> None:
    if request.config.archive is None:
        experiments = compose_experiments(request.compose, request.arguments)
    else:
        from common.experiment.imported import imported

        archive, root = (Path(str(request.config[k])).expanduser() for k in ("archive", "root"))
        experiments = [imported(request.compose, request.arguments, archive, root.absolute())]
    refuse_several_as_json(request, experiments)
    report_each(request, experiments)


def refuse_several_as_json(request: Request, experiments: Sequence[Experiment]) -> None:
    if request.command.as_json and len(experiments) > 1:
        raise UsageError(
            f"--json prints one report, and this sweep has {len(experiments)}. "
            "Give one value to each key that is not an axis of the grid."
        )


def report_each(request: Request, experiments: Sequence[Experiment]) -> None:
    from common.reporting.assemble import assemble
    from common.reporting.folder import write_report
    from common.reporting.terminal import print_report
    from common.tracking.summary import publish

    # The declared plan goes first, or another point of the same sweep would open its labels.
    for experiment in sorted(experiments, key=lambda each: not each.follows_plan):
        report = assemble(experiment)
        page = write_report(report)
        if request.command.as_json:
            print(json.dumps(report.summary(), indent=1, allow_nan=False))
            print(f"Report: {page}", file=sys.stderr)
        else:
            print_report(report, page)
        publish(experiment, report)
