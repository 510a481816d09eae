"""Building a finished grid's report: choosing its runs, analysing them, and judging it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from common.code.loaded import watching
from common.errors import WithheldError
from common.experiment.audit import verify_runs
from common.experiment.compose import Experiment
from common.experiment.versions import Chosen, complete_runs, is_mixed
from common.files import check_writable
from common.reporting.document import Report
from common.reporting.kept import kept_reports
from common.reporting.replication import beside_recorded
from common.reporting.seal import Seal
from common.reporting.standing import Standing
from common.reporting.validation import validation_only
from common.store.finished import FinishedGrid, FinishedRun, LabelsShut
from common.store.provenance import commit
from common.store.revisions import Revisions


def assemble(experiment: Experiment) -> Report:
    chosen = complete_runs(experiment.cells, mix=experiment.options.accept_stale)
    runs = verify_runs(chosen, whole=experiment.options.archive is None)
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
    first_sentence = (
        f"Exploratory: {objection}." if objection else "Confirmatory: it follows its plan."
    )
    report = Report(
        experiment=experiment.name,
        identity=seal.identity,
        folder=folder / "exploratory" / seal.identity if objection else folder,
        confirmatory=objection is None,
        standing=" ".join(
            [first_sentence, *_remarks_on_runs(experiment, chosen, mixed), *standing.remarks()]
        ),
        findings=findings,
        document=document,
        provenance=_provenance(seal, runs),
        runs=runs,
        opened=grid.opened,
    )
    return beside_recorded(report, experiment)


def _remarks_on_runs(experiment: Experiment, chosen: Chosen, mixed: bool) -> Iterator[str]:
    commits = _join_distinct(run.manifest["commit"] for _, run in chosen)
    if mixed:
        yield f"Under accept_stale=true it mixes versions of the code, from commits {commits}."
    elif any(cell.run != run for cell, run in chosen) or _edited_meanwhile(experiment):
        yield f"The code has changed since commit {commits} made these runs."
    if in_fp32 := sum(run.precision != cell.recipe.trainer.precision for cell, run in chosen):
        yield (
            f"{in_fp32} of its {len(chosen)} runs were in fp32 where it asks for bf16, which their "
            "device lacked."
        )
    libraries = defaultdict(list)
    for _, run in chosen:
        for name, version in run.manifest["versions"].items():
            libraries[name].append(version)
    for name, versions in libraries.items():
        if len(set(versions)) > 1:
            used = _join_distinct(versions)
            yield f"Its runs were made with different versions of {name}: {used}."


def _edited_meanwhile(experiment: Experiment) -> bool:
    """Whether a file that the stages loaded has changed since this command began."""
    revisions = Revisions(experiment.root, experiment.study.name, experiment.home)
    names = {v.revision for c in experiment.cells for v in (c.data_version, c.weights_version)}
    names.add(experiment.cells[0].identities.predictions().revision)
    return any(map(revisions.changed_loads, names))


def _provenance(seal: Seal, runs: Sequence[FinishedRun]) -> dict[str, str]:
    experiment, manifests = seal.experiment, [finished.run.manifest for finished in runs]
    fingerprints = {finished.data.fingerprint[:16] for finished in runs}
    first = next(filter(experiment.is_plan_of, [*seal.openings, *filter(None, [seal.opening])]), {})
    committed = {True: "yes", False: "no", None: "not recorded"}[first.get("committed")]
    codes = {m["code"] for m in manifests}
    return {
        "Plan": seal.identity,
        **({"Plan committed before its labels opened": committed} if experiment.confirms else {}),
        "Overrides": " ".join(experiment.overrides) or "none",
        "Runs": f"{len(runs)}, in {sum(m['seconds'] for m in manifests) / 60:.1f} worker-minutes",
        "Trained at commit": _join_distinct(m["commit"] for m in manifests),
        "Analysed at commit": commit(experiment.home),
        "Code": _join_distinct(codes)
        if len(codes) < 5
        else f"{len(codes)} hashes, together {seal.code}",
        "Data": _join_distinct(fingerprints)
        if len(fingerprints) < 5
        else f"{len(fingerprints)} sets",
        "Devices": _join_distinct(f"{m['device']} (threads: {m['threads']})" for m in manifests),
        "Precision": _join_distinct(finished.run.precision for finished in runs),
        "Pack sizes": _join_distinct(str(len(m["pack"])) for m in manifests),
        "Versions": _join_distinct(f"{k} {v}" for m in manifests for k, v in m["versions"].items()),
    }


def _join_distinct(values: Iterable[str]) -> str:
    return ", ".join(sorted(set(values)))
