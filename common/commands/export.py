"""`withheld export`: pack what a report rests on, without weights, into one archive."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from common.commands.request import Request
from common.experiment.compose import Experiment, compose_experiments
from common.input_file import inputs_in
from common.reporting.assemble import assemble
from common.reporting.document import Report
from common.reporting.folder import report_files
from common.reporting.kept import keep_other_export, result_of
from common.store.archive import REPORT, pack
from common.store.data import Dataset
from common.store.ledger import Ledger
from common.store.provenance import commit
from common.store.runs import Run


def main(request: Request) -> None:
    experiments = compose_experiments(request.compose, request.arguments)
    experiments.sort(key=lambda experiment: not experiment.follows_plan)
    archives = [(_export(experiment), experiment.swept) for experiment in experiments]
    if request.command.as_json:
        rows = [{"archive": str(p), "bytes": p.stat().st_size, "swept": s} for p, s in archives]
        print(json.dumps(rows, indent=1))
        return
    for path, swept in archives:
        print(
            f"{path} ({path.stat().st_size / 1e6:.1f} MB)", *(f"{k}={v}" for k, v in swept.items())
        )
    print("Unzip it and open report/report.html, or rebuild that: withheld report archive=<file>")


def _export(experiment: Experiment) -> Path:
    report = assemble(experiment)  # only what can be reported is exported
    suffix = "" if report.confirmatory else f"-{report.identity}"
    path = experiment.root / "exports" / f"{experiment.name.replace('/', '-')}{suffix}.zip"
    record = {
        "experiment": experiment.name,
        "overrides": experiment.overrides,
        "accept_stale": experiment.options.accept_stale,
        "unseal": experiment.options.unseal,
        "identity": experiment.identity,
        "plan": experiment.plan.model_dump(mode="json"),
        "whole_plan": experiment.whole_plan,
        "inputs": {i["path"]: i["sha256"] for c in experiment.cells for i in inputs_in(c.config)},
        "result": (result := result_of(report.summary())),
        "commit": commit(experiment.home),
    }
    if report.confirmatory:
        keep_other_export(path, result)
    # Its summary would otherwise name a folder on this machine.
    rendered = report_files(replace(report, folder=Path(REPORT)))
    ledger = Ledger.of(experiment.root, experiment.study.name).files()
    revisions = experiment.cells[0].identities.revisions.folder.glob("*.json")
    pack(path, experiment.root, [*_files_to_export(report), *ledger, *revisions], rendered, record)
    return path


def _files_to_export(report: Report) -> Iterator[Path]:
    """Yield the manifests and tables of the report's runs and data, without unopened labels."""
    holders: set[Run | Dataset] = {
        run for finished in report.runs for run in finished.run.lineage()
    }
    for holder in holders | {finished.data for finished in report.runs}:
        yield holder.folder / "manifest.json"
        for name in holder.manifest["files"]:
            if name.endswith(".parquet") and (report.opened or not name.startswith("sealed/")):
                yield holder.folder / name
