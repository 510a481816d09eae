"""The validation scores that chose a setting."""

from collections.abc import Mapping

from common.results import Table, number
from opm.plan import Plan
from opm.tuning import Setting, Tuning


def label(setting: Setting) -> str:
    return ", ".join(f"{value:g}" for value in setting)


def tuning_table(tunings: Mapping[str, Tuning], plan: Plan) -> Table:
    settings = [*next(iter(tunings.values())).scores]
    return Table(
        "tuning",
        f"Validation scores by {' and '.join(plan.tuned)}",
        ["Condition", *map(label, settings), "Chosen"],
        [
            [name, *(number(own.scores.get(each)) for each in settings), label(own.chosen)]
            for name, own in tunings.items()
        ],
        "Means over runs (the unit), on observed cells; no intervals. Each condition had the same "
        f"settings, seeds and steps. Within {plan.tie} of the best score, the lowest setting wins.",
    )
