"""The analysis of `opm/pilot`: choose one setting for all conditions, opening no test label."""

from common.results import FinishedGrid
from opm.plan import Plan
from opm.results.findings import PilotFindings
from opm.results.tuning import tune, tune_each_condition


def analyse(grid: FinishedGrid, plan: Plan) -> PilotFindings:
    pooled = tune(grid.runs, plan)
    metrics = {
        f"validation/{'/'.join(f'{value:g}' for value in setting)}": score
        for setting, score in pooled.scores.items()
    }
    metrics |= {
        f"chosen/{key}": value for key, value in zip(plan.tuned, pooled.chosen, strict=True)
    }
    return PilotFindings(metrics, {}, plan, pooled, tune_each_condition(grid.runs, plan))
