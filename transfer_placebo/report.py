"""The tables of a placebo experiment."""

from common.results import (
    ABSENT,
    Document,
    Table,
    interval,
    number,
    p_value,
    planning_remark,
    published,
)
from transfer_placebo.analyse import PlaceboFindings, mean_scores
from transfer_placebo.contrasts import Comparison
from transfer_placebo.figures import figures
from transfer_placebo.scores import Setting

PUBLISHED = published("transfer_placebo")
SCORES = {
    "accuracy": "Target",
    "trace": "Whole trace",
    "forced_choice": "Forced choice",
    "target_alphabet": "In target alphabet",
    "unseen_source": "Unseen source",
    "commonest_answer": "Commonest answer",
}
COMPARED = ["Worlds", "Treated", "Control", "Won–lost–tied", "p"]


def report(found: PlaceboFindings) -> Document:
    tables = [_contrasts(found), _differences(found), _arms(found), _excluded(found)]
    if len(found.arms) > 1:
        tables.insert(2, _matched(found))
    effect, level = found.plan.equivalence, 1 - found.plan.alpha
    planning = [
        f"{name}: {remark}"
        for name in found.contrasts
        for remark in planning_remark(
            found.metrics.get(f"{name}/worlds_to_detect"), "eligible worlds", effect, level
        )
    ]
    return Document(
        "Does composition transfer between domains?",
        [table for table in tables if table.rows],
        figures(found),
        [
            f"The audit holds in all {found.metrics['audited_pairs']} pairs of fits.",
            *planning,
            "A result holds for this model, source, placebo and budget. A null does not show that "
            "transfer is impossible.",
            f"Published figures are from {PUBLISHED['source']}. They were not measured here.",
        ],
    )


def _compared(found: Comparison) -> list[str]:
    worlds = f"{len(found.pairs)}/{len(found.pairs) + len(found.excluded)}"
    if found.pairs.empty:
        return [worlds, *[ABSENT] * 4]
    return [
        worlds,
        *map(number, found.pairs.mean()),
        "{}–{}–{}".format(*found.record),
        p_value(float(found.p)),
    ]


def _contrasts(found: PlaceboFindings) -> Table:
    theirs = "{wins}–{losses}–{ties}, p {p}".format(**PUBLISHED)
    rows = [
        [
            name,
            *_compared(found.contrasts[name]),
            theirs if c.plain() == PUBLISHED["contrast"] else ABSENT,
        ]
        for name, c in found.plan.contrasts.items()
    ]
    defined = "; ".join(
        f"{name}: {c.treatment} against {c.control}"
        + "".join(f", {k}={v}" for k, v in c.setting.items())
        for name, c in found.plan.contrasts.items()
    )
    return Table(
        "contrasts",
        "Accuracy on nested target expressions",
        ["Contrast", *COMPARED, "Published"],
        rows,
        f"{defined}. Unit: the world, each with 80 test expressions. Worlds: those where both fits "
        "pass the gate, of those run. p: the exact one-sided sign test; no intervals here.",
    )


def _differences(found: PlaceboFindings) -> Table:
    plan, rows = found.plan, []
    for name, each in found.contrasts.items():
        if t := each.t:
            rows.append(
                [
                    name,
                    str(len(each.pairs)),
                    f"{each.differences.mean():+.4f}",
                    interval(t.low, t.high),
                    p_value(found.metrics[f"{name}/equivalence_p"]),
                    *(f"{found.metrics[f'{name}/power/{rate}']:.2f}" for rate in plan.win_rates),
                ]
            )
    columns = [
        "Contrast",
        "Worlds",
        "Difference",
        f"{1 - plan.alpha:.0%} interval",
        "Equivalence p",
    ]
    return Table(
        "differences",
        "How large the difference can be",
        [*columns, *(f"Power at {rate}" for rate in plan.win_rates)],
        rows,
        "Mean paired difference over eligible worlds (the unit), with a t interval. "
        f"Equivalence: two one-sided t tests at ±{plan.equivalence}. Power: the chance that the "
        f"sign test rejects at {plan.alpha} with this many worlds and no ties, if that is the "
        "true rate of wins.",
    )


def _matched(found: PlaceboFindings) -> Table:
    return Table(
        "settings",
        "Each kind of lesson against its own placebo, in each setting",
        ["Setting", "Lessons", *COMPARED],
        [
            [_named(setting), one, *_compared(each)]
            for (setting, one, _), each in found.matched.items()
        ],
        "Unit: the world; no intervals. Only the plan's contrasts carry a verdict. The other rows "
        "describe, their p is not adjusted, and fewer than five worlds cannot reach 0.05.",
        text_columns=2,
    )


def _arms(found: PlaceboFindings) -> Table:
    arms = [
        (s, name, fits, mean_scores(fits))
        for s, own in found.arms.items()
        for name, fits in own.items()
    ]
    shown = [key for key in SCORES if any(key in means for *_, means in arms)]
    several = len(found.arms) > 1
    return Table(
        "arms",
        "Each arm",
        [*["Setting"] * several, "Arm", "Pass the gate", *(SCORES[key] for key in shown)],
        [
            [
                *[_named(setting)] * several,
                name,
                f"{sum(not fit.fault for fit in fits.values())}/{len(fits)}",
                *(number(means.get(key)) for key in shown),
            ]
            for setting, name, fits, means in arms
        ],
        "Means over all worlds run (the unit), eligible or not; no intervals. Forced choice: the "
        "likeliest of the four target values, where chance is 0.25. In target alphabet: free "
        "answers that are one of those four. Unseen source: nested source expressions that were "
        "not lessons, where chance is 0.2. Commonest answer: the score of always giving the "
        "test's commonest.",
        text_columns=1 + several,
    )


def _excluded(found: PlaceboFindings) -> Table:
    rows = [
        [_named(setting) or ABSENT, str(fit.world), f"{name} {fit.fault}"]
        for setting, own in found.arms.items()
        for name, fits in own.items()
        for fit in fits.values()
        if fit.fault
    ]
    note = f"{len(rows)} fits (the unit). Each removes its world from the contrasts of its arm."
    return Table(
        "excluded", "Fits that fail the gate", ["Setting", "World", "Reason"], rows, note, 3
    )


def _named(setting: Setting) -> str:
    return " ".join(f"{key.rpartition('.')[2]}={value}" for key, value in setting)
