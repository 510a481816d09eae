"""From a finished grid to its report: which runs, whether labels open, and with what standing."""

import math
from collections.abc import Iterable, Sequence

from common.errors import WithheldError
from common.experiment.cell import Cell
from common.experiment.compose import Experiment
from common.reporting.document import Report
from common.reporting.seal import Seal
from common.reporting.validation import validation_only
from common.store.audit import audited
from common.store.finished import FinishedGrid, FinishedRun, LabelsShut
from common.store.provenance import commit
from common.store.runs import Run
from common.store.versions import complete_runs, is_mixed


def assemble(experiment: Experiment) -> Report:
    chosen = complete_runs(experiment.cells, mix=experiment.options.accept_stale)
    runs = audited(chosen, whole=experiment.options.archive is None)
    seal = Seal(experiment, runs)
    grid = FinishedGrid(runs, seal.open)
    try:
        findings = experiment.study.analyse.load()(grid, experiment.plan)
        document = experiment.study.report.load()(findings)
    except LabelsShut:
        findings, document = validation_only(runs, experiment.study)
    if bad := [name for name, value in findings.metrics.items() if not math.isfinite(value)]:
        raise WithheldError(f"The metric '{bad[0]}' is not finite, so no report was written.")

    objection = seal.objection()
    if objection is None and is_mixed(chosen):
        objection = "no one version of the code made all its runs"
    standing = f"Exploratory: {objection}." if objection else "Confirmatory: it follows its plan."
    folder = experiment.root / "reports" / experiment.name
    return Report(
        experiment=experiment.name,
        identity=experiment.identity,
        folder=folder / "exploratory" / experiment.identity if objection else folder,
        confirmatory=objection is None,
        standing=standing + _code_caveat(chosen) + seal.caveat(),
        findings=findings,
        document=document,
        provenance=_provenance(experiment, runs),
        runs=runs,
        opened=grid.opened,
    )


def _code_caveat(chosen: Sequence[tuple[Cell, Run]]) -> str:
    if all(cell.run == run for cell, run in chosen):
        return ""
    commits = _distinct(run.manifest["commit"] for _, run in chosen)
    if is_mixed(chosen):
        return f" Under accept_stale=true it mixes versions of the code, from commits {commits}."
    return f" The code has changed since commit {commits} made these runs."


def _provenance(experiment: Experiment, runs: Sequence[FinishedRun]) -> dict[str, str]:
    manifests = [each.run.manifest for each in runs]
    fingerprints = {each.data.fingerprint[:16] for each in runs}
    return {
        "Plan": experiment.identity,
        "Overrides": " ".join(experiment.overrides) or "none",
        "Runs": f"{len(runs)}, in {sum(m['seconds'] for m in manifests) / 60:.1f} worker-minutes",
        "Trained at commit": _distinct(m["commit"] for m in manifests),
        "Analysed at commit": commit(),
        "Code": _distinct(m["code"] for m in manifests),
        "Data": _distinct(fingerprints) if len(fingerprints) < 5 else f"{len(fingerprints)} sets",
        "Devices": _distinct(f"{m['device']} (threads: {m['threads']})" for m in manifests),
        "Pack sizes": _distinct(str(len(m["pack"])) for m in manifests),
        "Versions": _distinct(f"{k} {v}" for m in manifests for k, v in m["versions"].items()),
    }


def _distinct(values: Iterable[str]) -> str:
    return ", ".join(sorted(set(values)))
