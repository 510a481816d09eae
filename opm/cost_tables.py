"""What each condition costs, and how far its probabilities can be trusted."""

from common.results import ABSENT, Table, number
from opm.analyse import OpmFindings
from opm.scores import CALIBRATION_BINS
from opm.task import TEST_SPLITS

COUNTS = {
    "stored_parameters": "Stored parameters",
    "active_parameters": "Active parameters",
    "flops": "FLOPs",
    "module_flops": "Module FLOPs",
}


def cost_table(found: OpmFindings) -> Table:
    metrics, near, rows = found.metrics, found.plan.matched, []
    reference = metrics.get(f"flops/{found.plan.treatment}")
    for name in found.tunings:
        if f"flops/{name}" in metrics:
            matching = ABSENT
            if reference:
                ratio = metrics[f"flops/{name}"] / reference
                matching = f"{'matched' if abs(ratio - 1) <= near else 'unmatched'}, {ratio:.2f}×"
            counts = (f"{metrics[f'{key}/{name}']:,.0f}" for key in COUNTS)
            rows.append([name, *counts, matching, f"{metrics[f'seconds/{name}']:.1f}"])
    return Table(
        "costs",
        "Parameters, FLOPs and time",
        ["Condition", *COUNTS.values(), "FLOP matching", "Seconds"],
        rows,
        "Means over seeds (the unit); no intervals. FLOPs are the matrix products of one example "
        f"in a traced forward pass. Matched means within {near:.0%} of {found.plan.treatment}. "
        "Seconds are those of training and validation.",
    )


def calibration_table(found: OpmFindings) -> Table:
    rows = [
        [name, *(number(found.metrics[f"calibration/{split}/{name}"]) for split in TEST_SPLITS)]
        for name in found.tunings
        if f"calibration/interpolation/{name}" in found.metrics
    ]
    note = (
        f"In {CALIBRATION_BINS} equal bins of the probability of true, over the examples (the "
        "unit) of all seeds; no intervals."
    )
    columns = ["Condition", *map(str.capitalize, TEST_SPLITS)]
    return Table("calibration", "Expected calibration error", columns, rows, note)
