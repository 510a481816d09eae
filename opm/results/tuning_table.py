"""The validation scores that chose a setting."""

from collections.abc import Mapping

from common.results import Table, number
from opm.plan import Plan
from opm.results.tuning import Setting, Tuning


def setting_label(setting: Setting) -> str:
    return ", ".join(f"{value:g}" for value in setting)


def tuning_table(tunings: Mapping[str, Tuning], plan: Plan) -> Table:
    settings = [*next(iter(tunings.values())).scores]
    return Table(
        "tuning",
        f"Validation scores by {' and '.join(plan.tuned)}",
        ["Condition", *map(setting_label, settings), "Chosen"],
        [
            [
                name,
                *(number(tuning.scores.get(setting)) for setting in settings),
                setting_label(tuning.chosen),
            ]
            for name, tuning in tunings.items()
        ],
        "Means over runs (the unit), on observed pairs; no intervals. Each condition had the same "
        f"settings, seeds and steps. Within {plan.tie} of the best score, the lowest setting wins.",
    )
