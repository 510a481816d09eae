"""The tables of the mechanism tests."""

from collections.abc import Mapping

from common.results import ABSENT, Table, interval, number, p_value, published
from opm.plan import Plan
from opm.results.mechanism import OPERATIONS, MechanismFindings

PUBLISHED = published("opm")["mechanism"]


def mechanism_tables(
    findings: MechanismFindings, metrics: Mapping[str, float], plan: Plan
) -> list[Table]:
    if not findings.probes:
        return [_criteria(findings)]
    seeds = len({seed for seed, _ in findings.probes})
    pooled = f"Accuracy of {plan.treatment} on interpolation, pooled over {seeds} seeds (the unit)."
    return [
        _criteria(findings),
        _modules(findings, pooled),
        _replacement(findings, pooled),
        _probes(findings, metrics, plan),
    ]


def _criteria(findings: MechanismFindings) -> Table:
    rows = [
        [
            f"{position}. {name}",
            criterion.rule,
            ABSENT if criterion.value is None else f"{criterion.value:.4g}",
            findings.verdicts[f"mechanism/{name}"].outcome.replace("_", " "),
        ]
        for position, (name, criterion) in enumerate(findings.criteria.items(), 1)
    ]
    note = (
        "Criteria 2 to 4 pool the seeds (the unit). The value is the worst over modules, runs, "
        f"splits or probes; no intervals. Criteria 3 to 7 follow from the architecture and the "
        f"generator once the model has learned. Published: {PUBLISHED['outcome']}."
    )
    return Table(
        "mechanism",
        "The mechanism criteria",
        ["Criterion", "Rule", "Value", "Verdict"],
        rows,
        note,
        2,
    )


def _modules(findings: MechanismFindings, pooled: str) -> Table:
    changes = {"prediction": "Intact"} | {f"without_{name}": f"No {name}" for name in OPERATIONS}
    changes |= {"without_all": "No update", "swapped": "Swapped state"}
    note = (
        f"{pooled} No intervals. A swapped state is the one that the same example reaches before "
        f"its last step in another trained domain. It keeps the entity ids, so the scores are "
        f"not comparable with the published {PUBLISHED['state_swapping']}."
    )
    return _by_operation(findings, "modules", "Zeroing modules and swapping states", changes, note)


def _replacement(findings: MechanismFindings, pooled: str) -> Table:
    changes = {f"through_{name}": name for name in OPERATIONS}
    note = f"{pooled} No intervals. Each operation (row) runs through each one's module (column)."
    return _by_operation(findings, "replacement", "Module replacement", changes, note)


def _by_operation(
    findings: MechanismFindings, name: str, title: str, changes: dict[str, str], note: str
) -> Table:
    rows = [
        [operation, *map(number, findings.by_operation.loc[operation, [*changes]])]
        for operation in OPERATIONS
    ]
    return Table(name, title, ["Operation", *changes.values()], rows, note)


def _probes(findings: MechanismFindings, metrics: Mapping[str, float], plan: Plan) -> Table:
    rows = [
        [
            str(seed),
            name,
            number(metrics.get(f"untrained_probe/{seed}/{name}")),
            number(test.accuracy),
            interval(test.low, test.high),
            p_value(test.p),
            p_value(p),
        ]
        for (seed, name), (test, p) in findings.probes.items()
    ]
    columns = ["Seed", "Evidence", "Untrained", "Accuracy", "Wilson"]
    columns += ["p (Holm in the run)", "p (Holm over all)"]
    note = (
        f"MLP probes on two-step validation examples (the unit), with {plan.level:.0%} intervals. "
        "Untrained: the same probe on that network before training. "
        "The published rule judges each run alone, so that chance often fails one of several; the "
        "last column allows for that, and decides nothing."
    )
    return Table("evidence_probes", "Probes on a single evidence vector", columns, rows, note, 2)
