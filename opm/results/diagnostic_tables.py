"""The tables of costs, calibration and leakage probes."""

from common.results import ABSENT, Table, number
from opm.results.findings import OpmFindings
from opm.results.scores import CALIBRATION_BINS
from opm.task.terms import TEST_SPLITS

COUNTS = {
    "stored_parameters": "Stored parameters",
    "active_parameters": "Active parameters",
    "flops": "FLOPs",
    "module_flops": "Module FLOPs",
}


def diagnostic_tables(findings: OpmFindings) -> list[Table]:
    return [_costs(findings), _calibration(findings), _leakage_probes(findings)]


def _costs(findings: OpmFindings) -> Table:
    metrics, tolerance, rows = findings.metrics, findings.plan.matched, []
    reference = metrics.get(f"flops/{findings.plan.treatment}")
    for name in findings.tunings:
        if f"flops/{name}" in metrics:
            matching = ABSENT
            if reference:
                ratio = metrics[f"flops/{name}"] / reference
                matching = (
                    f"{'matched' if abs(ratio - 1) <= tolerance else 'unmatched'}, {ratio:.2f}×"
                )
            counts = (f"{metrics[f'{key}/{name}']:,.0f}" for key in COUNTS)
            rows.append([name, *counts, matching, f"{metrics[f'seconds/{name}']:.1f}"])
    return Table(
        "costs",
        "Parameters, FLOPs and time",
        ["Condition", *COUNTS.values(), "FLOP matching", "Seconds"],
        rows,
        "Means over seeds (the unit); no intervals. FLOPs are the matrix products of one example "
        f"in a traced forward pass. Matched means within {tolerance:.0%} of "
        f"{findings.plan.treatment}. Seconds are those of training and validation.",
    )


def _calibration(findings: OpmFindings) -> Table:
    rows = [
        [name, *(number(findings.metrics[f"calibration/{split}/{name}"]) for split in TEST_SPLITS)]
        for name in findings.tunings
        if f"calibration/interpolation/{name}" in findings.metrics
    ]
    note = (
        f"In {CALIBRATION_BINS} equal bins of the probability of true, over the examples (the "
        "unit) of all seeds; no intervals."
    )
    columns = ["Condition", *map(str.capitalize, TEST_SPLITS)]
    return Table("calibration", "Expected calibration error", columns, rows, note)


def _leakage_probes(findings: OpmFindings) -> Table:
    return Table(
        "probes",
        "Leakage probes, run before training",
        ["Probe on", "Examples", "Accuracy"],
        [
            [name, f"{probe['examples']:,}", f"{findings.metrics[f'probe/{name}']:.4f}"]
            for name, probe in findings.leakage_probes.items()
        ],
        "Logistic probes, fitted on the training split and scored on validation rows (the unit); "
        f"no intervals. Above {findings.recipe.data.probe_limit} nothing is trained. Both labels "
        "get the same ids and positions by construction, so a sound generator scores exactly 0.5.",
    )
