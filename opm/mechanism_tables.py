"""The tables of the mechanism tests."""

from common.results import ABSENT, Table, interval, number, p_value, published
from opm.mechanism import OPERATIONS, MechanismFindings
from opm.plan import Plan

PUBLISHED = published("opm")["mechanism"]


def mechanism_tables(found: MechanismFindings, plan: Plan) -> list[Table]:
    if not found.probes:
        return [_criteria(found)]
    seeds = len({seed for seed, _ in found.probes})
    pooled = f"Accuracy of {plan.treatment} on interpolation, pooled over {seeds} seeds (the unit)."
    return [
        _criteria(found),
        _modules(found, pooled),
        _replacement(found, pooled),
        _probes(found, plan),
    ]


def _criteria(found: MechanismFindings) -> Table:
    rows = [
        [
            f"{place}. {name}",
            criterion.rule,
            ABSENT if criterion.value is None else f"{criterion.value:.4g}",
            found.verdicts[f"mechanism/{name}"].outcome.replace("_", " "),
        ]
        for place, (name, criterion) in enumerate(found.criteria.items(), 1)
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


def _modules(found: MechanismFindings, pooled: str) -> Table:
    changes = {"prediction": "Intact"} | {f"without_{name}": f"No {name}" for name in OPERATIONS}
    changes |= {"without_all": "No update", "swapped": "Swapped state"}
    note = (
        f"{pooled} No intervals. A swapped state is the one that the same example reaches before "
        f"its last step in another trained domain. It keeps the entity ids, so the scores are "
        f"not comparable with the published {PUBLISHED['state_swapping']}."
    )
    return _by_operation(found, "modules", "Zeroing modules and swapping states", changes, note)


def _replacement(found: MechanismFindings, pooled: str) -> Table:
    changes = {f"through_{name}": name for name in OPERATIONS}
    note = f"{pooled} No intervals. Each operation (row) runs through each one's module (column)."
    return _by_operation(found, "replacement", "Module replacement", changes, note)


def _by_operation(
    found: MechanismFindings, name: str, title: str, changes: dict[str, str], note: str
) -> Table:
    rows = [[own, *map(number, found.by_operation.loc[own, [*changes]])] for own in OPERATIONS]
    return Table(name, title, ["Operation", *changes.values()], rows, note)


def _probes(found: MechanismFindings, plan: Plan) -> Table:
    rows = [
        [
            str(seed),
            name,
            number(own.accuracy),
            interval(own.low, own.high),
            p_value(own.p),
            p_value(p),
        ]
        for (seed, name), (own, p) in found.probes.items()
    ]
    columns = ["Seed", "Evidence", "Accuracy", "Wilson", "p (Holm in the run)", "p (Holm over all)"]
    note = (
        f"MLP probes on two-step validation examples (the unit), with {plan.level:.0%} intervals. "
        "The published rule judges each run alone, so that chance often fails one of several; the "
        "last column allows for that, and decides nothing."
    )
    return Table("evidence_probes", "Probes on a single evidence vector", columns, rows, note, 2)
