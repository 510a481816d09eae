"""The pilot: one setting for all conditions, chosen on validation. It opens no test label."""

from collections.abc import Mapping
from dataclasses import dataclass

from common.results import Document, Findings, FinishedGrid, published
from opm.plan import Plan
from opm.tuning import Tuning, tune, tune_each_condition
from opm.tuning_table import label, tuning_table

ALL = "all conditions"


@dataclass(frozen=True)
class PilotFindings(Findings):
    plan: Plan
    tunings: Mapping[str, Tuning]


def analyse(grid: FinishedGrid, plan: Plan) -> PilotFindings:
    pooled = tune(grid.runs, plan)
    metrics = {
        f"validation/{'/'.join(f'{value:g}' for value in setting)}": score
        for setting, score in pooled.scores.items()
    }
    metrics |= {
        f"chosen/{key}": value for key, value in zip(plan.tuned, pooled.chosen, strict=True)
    }
    return PilotFindings(metrics, {}, plan, {ALL: pooled} | tune_each_condition(grid.runs, plan))


def report(found: PilotFindings) -> Document:
    chosen = label(found.tunings[ALL].chosen)
    remarks = [
        f"The pilot chooses {' and '.join(found.plan.tuned)} = {chosen}, by the row '{ALL}'. The "
        f"published pilot, at its own size, chose {published('opm')['pilot']}."
    ]
    return Document("The pilot", [tuning_table(found.tunings, found.plan)], remarks=remarks)
