"""`withheld record`: write a finished plan's result to `results/`, to be kept with its code."""

import json
import shutil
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
    report = assemble(experiment, as_replication=False)
    record, last = _summary(experiment, report), recorded(experiment.compose, experiment.name)
    same_runs = last is not None and last["trainings"] == record["trainings"]
    if (old := [*folder.rglob("*.*")]) and not (same_runs or (last and is_committed(old))):
        raise UsageError(
            f"{folder} holds files that would be lost: they are no record that git has as it is. "
            "Move or commit them."
        )
    files = _files(experiment, report) | {RECORD: record_bytes(record)}
    shutil.rmtree(folder, ignore_errors=True)
    for name, content in files.items():
        write_bytes(folder / name, content)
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
        files["ledger.json"] = record_bytes({k: v for k, v in first.items() if k != "file"})
    return files


def _summary(experiment: Experiment, report: Report) -> Record:
    manifests = [finished.run.manifest for finished in report.runs]
    hardware = {manifest.get("hardware") or manifest["device"] for manifest in manifests}
    runs = {finished.run for finished in report.runs}
    made_by_this_code = all(cell.run in runs for cell in experiment.cells)
    return {
        "plan": experiment.identity,
        "whole_plan": experiment.whole_plan,
        "trainings": trainings_of(report.runs),
        "commit": report.provenance["Trained at commit"],
        "finished": max(manifest["finished"] for manifest in manifests)[:10],
        "hardware": ", ".join(sorted(hardware)),
        "worker_seconds": round(sum(manifest["seconds"] for manifest in manifests), 1),
        "source": _source(experiment) if made_by_this_code else None,
        "verdicts": report.summary()["verdicts"],
        "main_table": asdict(report.document.tables[0]),
    }


def _source(experiment: Experiment) -> dict[str, Any]:
    study, compose = experiment.study, experiment.compose
    stages = (study.generate, study.train, study.predict, study.analyse, study.recipe, study.plan)
    targets = {*TRAINING, *PREDICTING, *(stage.target for stage in stages)}
    targets = targets.union(*map(_targets_of, experiment.cells))
    return describe_source(compose, sorted(targets), sorted(compose.included(experiment.choices)))


def _targets_of(cell: Cell) -> set[str]:
    return {*cell.targets, *(class_name(type(s)) for s in (cell.recipe, cell.recipe.dataset()))}
