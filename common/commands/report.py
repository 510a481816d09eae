"""`withheld report`: analyse stored runs and write the report. It never trains."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from common.commands.request import Request
from common.experiment.compose import Experiment, compose_experiments
from common.tracking.deadline import wait_at_end_of_command


def main(request: Request) -> None:
    if request.config.archive is None:
        report_each(request, compose_experiments(request.compose, request.arguments))
        return
    from common.experiment.imported import NotInstalled, import_experiment

    archive, root = (Path(str(request.config[k])).expanduser() for k in ("archive", "root"))
    try:
        report_each(
            request,
            [import_experiment(request.compose, request.arguments, archive, root.absolute())],
        )
    except NotInstalled as absent:
        _show_as_exported(absent.report, request.command.as_json)


def report_each(request: Request, experiments: Sequence[Experiment]) -> None:
    """Write a report for each experiment, and after a sweep the table that compares them."""
    from common.commands.sweep import sweeps, swept_keys, write_sweep
    from common.reporting.terminal import print_table

    as_json, summaries = request.command.as_json, {}
    # The declared plan goes first, or another point of the same sweep would open its labels.
    for index in sorted(range(len(experiments)), key=lambda i: not experiments[i].follows_plan):
        summaries[index] = _report(experiments[index], as_json)
    reports, tables = [summaries[index] for index in sorted(summaries)], []
    if swept_keys(request):
        for first, sweep in sweeps(request, experiments, [report["metrics"] for report in reports]):
            folder = write_sweep(first, sweep)
            tables.append({"experiment": first.name, **sweep.as_json(), "dir": str(folder)})
            if not as_json:
                print_table(first.name, sweep.table())
                print(f"Table: {folder}")
    if as_json:
        result = {"reports": reports, "sweeps": tables} if len(reports) > 1 else reports[0]
        print(json.dumps(result, indent=1, allow_nan=False), flush=True)
    wait_at_end_of_command(while_runs_arrive=request.command.verb == "report")


def _report(experiment: Experiment, as_json: bool) -> dict[str, Any]:
    from common.reporting.assemble import assemble
    from common.reporting.folder import write_report
    from common.reporting.terminal import print_report
    from common.tracking.summary import publish

    report = assemble(experiment)
    page = write_report(report)
    if as_json:
        print(f"Report: {page}", file=sys.stderr)
    else:
        print_report(report, page)
    publish(experiment, report)
    return report.summary()


def _show_as_exported(folder: Path, as_json: bool) -> None:
    """Print the report that an archive carries, for a reader who lacks the study's code."""
    summary: Mapping[str, Any] = json.loads((folder / "report.json").read_bytes())
    caveat = (
        "It is shown as it was exported and was not analysed again: its study is not installed."
    )
    standing = f"{summary['standing']} {caveat}"
    if as_json:
        summary = {key: value for key, value in summary.items() if key != "format"}
        print(json.dumps(summary | {"standing": standing, "dir": str(folder)}, indent=1))
        return
    lines = [summary["experiment"], *(f"  {k}: {v:.6g}" for k, v in summary["metrics"].items())]
    lines += [f"{name}: {word.replace('_', ' ')}" for name, word in summary["verdicts"].items()]
    print("\n".join([*lines, standing, f"Report: {folder / 'report.html'}"]))
