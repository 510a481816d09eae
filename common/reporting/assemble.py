"""From a finished grid to its report: which runs, whether labels open, and with what standing."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from common.code.loaded import watching
from common.errors import WithheldError
from common.experiment.audit import audited
from common.experiment.compose import Experiment
from common.experiment.versions import Chosen, complete_runs, is_mixed
from common.files import check_writable
from common.reporting.document import Report
from common.reporting.kept import kept_reports
from common.reporting.seal import Seal
from common.reporting.standing import Standing
from common.reporting.validation import validation_only
from common.store.finished import FinishedGrid, FinishedRun, LabelsShut
from common.store.provenance import commit
from common.store.revisions import Revisions


def assemble(experiment: Experiment) -> Report:
    chosen = complete_runs(experiment.cells, mix=experiment.options.accept_stale)
    runs = audited(chosen, whole=experiment.options.archive is None)
    check_writable(experiment.root)
    seal, study = Seal(experiment, runs), experiment.study
    grid, analyse = FinishedGrid(runs, seal.open), study.analyse.load()
    try:
        with watching(study.analyse.target, experiment.home):
            findings = analyse(grid, experiment.plan)
        if bad := [name for name, value in findings.metrics.items() if not math.isfinite(value)]:
            raise WithheldError(f"The metric '{bad[0]}' is not finite, so no report was written.")
        seal.remember(findings)
        document = study.report.load()(findings)
    except LabelsShut:
        findings, document = validation_only(runs, study)

    folder = experiment.root / "reports" / experiment.name
    standing, mixed = Standing(seal, findings, kept_reports(folder)), is_mixed(chosen)
    objection = standing.objection()
    if objection is None and mixed:
        objection = "no one version of the code made all its runs"
    opening = f"Exploratory: {objection}." if objection else "Confirmatory: it follows its plan."
    return Report(
        experiment=experiment.name,
        identity=seal.identity,
        folder=folder / "exploratory" / seal.identity if objection else folder,
        confirmatory=objection is None,
        standing=" ".join([opening, *_about_runs(experiment, chosen, mixed), *standing.remarks()]),
        findings=findings,
        document=document,
        provenance=_provenance(seal, runs),
        runs=runs,
        opened=grid.opened,
    )


def _about_runs(experiment: Experiment, chosen: Chosen, mixed: bool) -> Iterator[str]:
    commits = _distinct(run.manifest["commit"] for _, run in chosen)
    if mixed:
        yield f"Under accept_stale=true it mixes versions of the code, from commits {commits}."
    elif any(cell.run != run for cell, run in chosen) or _edited_meanwhile(experiment):
        yield f"The code has changed since commit {commits} made these runs."
    libraries = defaultdict(list)
    for _, run in chosen:
        for name, version in run.manifest["versions"].items():
            libraries[name].append(version)
    for name, versions in libraries.items():
        if len(set(versions)) > 1:
            yield f"Its runs were made with different versions of {name}: {_distinct(versions)}."


def _edited_meanwhile(experiment: Experiment) -> bool:
    """Whether a file that the stages loaded has changed since this command began."""
    revisions = Revisions(experiment.root, experiment.study.name, experiment.home)
    names = {v.revision for c in experiment.cells for v in (c.data_version, c.weights_version)}
    names.add(experiment.cells[0].identities.predictions().revision)
    return any(map(revisions.changed_loads, names))


def _provenance(seal: Seal, runs: Sequence[FinishedRun]) -> dict[str, str]:
    experiment, manifests = seal.experiment, [each.run.manifest for each in runs]
    fingerprints = {each.data.fingerprint[:16] for each in runs}
    first = next(filter(experiment.is_plan_of, [*seal.openings, *filter(None, [seal.opening])]), {})
    committed = {True: "yes", False: "no", None: "not recorded"}[first.get("committed")]
    codes = {m["code"] for m in manifests}
    return {
        "Plan": seal.identity,
        **({"Plan committed before its labels opened": committed} if experiment.confirms else {}),
        "Overrides": " ".join(experiment.overrides) or "none",
        "Runs": f"{len(runs)}, in {sum(m['seconds'] for m in manifests) / 60:.1f} worker-minutes",
        "Trained at commit": _distinct(m["commit"] for m in manifests),
        "Analysed at commit": commit(experiment.home),
        "Code": _distinct(codes)
        if len(codes) < 5
        else f"{len(codes)} hashes, together {seal.code}",
        "Data": _distinct(fingerprints) if len(fingerprints) < 5 else f"{len(fingerprints)} sets",
        "Devices": _distinct(f"{m['device']} (threads: {m['threads']})" for m in manifests),
        "Pack sizes": _distinct(str(len(m["pack"])) for m in manifests),
        "Versions": _distinct(f"{k} {v}" for m in manifests for k, v in m["versions"].items()),
    }


def _distinct(values: Iterable[str]) -> str:
    return ", ".join(sorted(set(values)))
