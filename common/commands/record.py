"""`withheld record`: write a finished plan's result to `results/`, to be kept with its code."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from common.commands.request import Request
from common.errors import UsageError
from common.experiment.cell import Cell
from common.experiment.compose import Experiment, compose_experiments
from common.experiment.identity import PREDICTING, TRAINING, class_name
from common.experiment.imported import NotInstalled, import_experiment
from common.experiment.recorded import RECORD, Record, describe_source, folder_of, recorded
from common.files import record_bytes, write_bytes
from common.reporting.assemble import assemble
from common.reporting.document import Report, Table
from common.reporting.folder import report_files
from common.reporting.formats import as_csv
from common.reporting.replication import trainings_of
from common.store.ledger import Ledger
from common.store.provenance import is_committed, is_installed

MAIN_FIGURES = 2
LEDGER = "ledger.json"


def main(request: Request) -> None:
    experiments = _experiments(request)
    for experiment in experiments:
        if not experiment.follows_plan:
            raise UsageError(
                f"Only a plan as it is declared can be recorded, and this departs from "
                f"{experiment.name} ({experiment.brief_overrides}). Give it a file of its own."
            )
    folders = [str(_record(experiment)) for experiment in experiments]
    print(json.dumps(folders, indent=1) if request.command.as_json else "\n".join(folders))


def _experiments(request: Request) -> Sequence[Experiment]:
    if request.config.archive is None:
        return compose_experiments(request.compose, request.arguments)
    archive, root = (Path(str(request.config[k])).expanduser() for k in ("archive", "root"))
    try:
        return [import_experiment(request.compose, request.arguments, archive, root.absolute())]
    except NotInstalled:
        raise UsageError(f"The experiment of {archive} is not here. Add --config-dir.") from None


def _record(experiment: Experiment) -> Path:
    folder = folder_of(experiment.compose, experiment.name)
    if is_installed(folder):
        raise UsageError(f"{folder} is part of the installed package. Record in a checkout.")
    report, last = assemble(experiment), recorded(experiment.compose, experiment.name)
    record, files = _summary(experiment, report), _files(experiment, report)
    if last and experiment.is_plan_of(last):  # A new store has forgotten its labels' history.
        record["confirmatory"] &= last["confirmatory"]
        files |= {path.name: path.read_bytes() for path in folder.glob(LEDGER)}
    written = {*last["files"], RECORD} if last else set()
    old = [path for name in written | {*files, RECORD} if (path := folder / name).exists()]
    same_runs = last is not None and last["trainings"] == record["trainings"]
    ours = same_runs and all(str(path.relative_to(folder)) in written for path in old)
    if old and not (ours or is_committed(old)):
        raise UsageError(
            f"{folder} holds files that would be lost, and git does not have them as they are. "
            "Move or commit them."
        )
    for path in old:
        path.unlink()
    for name, content in (files | {RECORD: record_bytes(record | {"files": [*files]})}).items():
        write_bytes(folder / name, content)
    if not record["confirmatory"]:
        print(f"{experiment.name} is recorded as exploratory. {report.standing}", file=sys.stderr)
    return folder


def _files(experiment: Experiment, report: Report) -> dict[str, bytes]:
    document = replace(report.document, figures=report.document.figures[:MAIN_FIGURES])
    rendered = report_files(replace(report, document=document, folder=Path()))
    files = {n: c for n, c in rendered.items() if n.endswith((".json", ".md", ".csv", ".png"))}
    scores = report.findings.unit_scores()
    if not scores.empty:
        rows = scores.round(6).map(str).to_numpy().tolist()
        files["scores.csv"] = as_csv(Table("", "", [*map(str, scores)], rows, "")).encode()
    openings = Ledger.of(experiment.root, experiment.study.name).openings()
    if first := next(filter(experiment.is_plan_of, openings), None):
        files[LEDGER] = record_bytes({k: v for k, v in first.items() if k != "file"})
    return files


def _summary(experiment: Experiment, report: Report) -> Record:
    manifests = [finished.run.manifest for finished in report.runs]
    hardware = {manifest["hardware"] for manifest in manifests if "hardware" in manifest}
    runs = {finished.run for finished in report.runs}
    made_by_this_code = all(cell.run in runs for cell in experiment.cells)
    return {
        "plan": experiment.identity,
        "whole_plan": experiment.whole_plan,
        "confirmatory": report.confirmatory,
        "trainings": trainings_of(report.runs),
        "commit": report.provenance["Trained at commit"],
        "finished": max(manifest["finished"] for manifest in manifests)[:10],
        "hardware": ", ".join(sorted(hardware or {manifest["device"] for manifest in manifests})),
        "worker_seconds": round(sum(manifest["seconds"] for manifest in manifests), 1),
        "source": _source(experiment) if made_by_this_code else None,
        "verdicts": report.summary()["verdicts"],
        "main_table": asdict(report.document.tables[0]),
    }


def _source(experiment: Experiment) -> dict[str, Any]:
    study, compose = experiment.study, experiment.compose
    stages = (study.generate, study.train, study.predict, study.analyse, study.report)
    targets = {*TRAINING, *PREDICTING, *(s.target for s in (*stages, study.recipe, study.plan))}
    targets = targets.union(*map(_targets_of, experiment.cells))
    return describe_source(compose, sorted(targets), sorted(compose.included(experiment.choices)))


def _targets_of(cell: Cell) -> set[str]:
    return {*cell.targets, *(class_name(type(s)) for s in (cell.recipe, cell.recipe.dataset()))}
