"""The tables of a placebo experiment."""

from collections.abc import Iterator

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
from transfer_placebo.recipe import Arm
from transfer_placebo.scores import Setting
from transfer_placebo.shortcuts import DESCRIPTIONS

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


def report(findings: PlaceboFindings) -> Document:
    tables = [_contrasts(findings), _differences(findings), _arms(findings), _excluded(findings)]
    if len(findings.arms) > 1:
        tables.insert(2, _matched(findings))
    tables.insert(1, _shortcuts(findings))
    effect, level = findings.plan.equivalence, 1 - findings.plan.alpha
    planning = [
        f"{name}: {remark}"
        for name in findings.contrasts
        for remark in planning_remark(
            findings.metrics.get(f"{name}/worlds_to_detect"), "eligible worlds", effect, level
        )
    ]
    return Document(
        "Does composition transfer between domains?",
        [table for table in tables if table.rows],
        figures(findings),
        [
            f"The audit holds in all {findings.metrics['audited_pairs']} pairs of fits.",
            *planning,
            "A result holds for this model, source, placebo and budget. A null does not show that "
            "transfer is impossible, and says nothing about transfer if the treated arm is near "
            "chance on unseen source expressions, since it then has no skill to transfer.",
            *_cautions(findings),
            f"Published figures are from {PUBLISHED['source']}. They were not measured here.",
        ],
    )


def _cautions(findings: PlaceboFindings) -> Iterator[str]:
    """What a win over the placebo does not show, for the arms that were run."""
    arms = {
        fit.arm
        for setting in findings.arms.values()
        for fits in setting.values()
        for fit in fits.values()
    }
    if Arm.TARGET_STRUCTURE in arms:
        yield (
            "A win for target_structure shows that the design can detect a difference. It need not "
            "show composition: a shortcut that ignores the inner expression also beats chance."
        )
    if Arm.UNCHAINED_PLACEBO in arms:
        yield (
            "unchained_placebo is tested on a format of prompt that it never saw, and target facts "
            "are taught at the exact positions that they have in a trace."
        )


def _compared(comparison: Comparison) -> list[str]:
    """One comparison's entries in the columns `COMPARED`."""
    worlds = f"{len(comparison.pairs)}/{len(comparison.pairs) + len(comparison.excluded)}"
    if comparison.pairs.empty:
        return [worlds, *[ABSENT] * 4]
    return [
        worlds,
        *map(number, comparison.pairs.mean()),
        "{}–{}–{}".format(*comparison.record),
        p_value(float(comparison.p)),
    ]


def _contrasts(findings: PlaceboFindings) -> Table:
    published_record = "{wins}–{losses}–{ties}, p {p}".format(**PUBLISHED)
    rows = [
        [
            name,
            *_compared(findings.contrasts[name]),
            published_record if contrast.plain() == PUBLISHED["contrast"] else ABSENT,
        ]
        for name, contrast in findings.plan.contrasts.items()
    ]
    defined = "; ".join(
        f"{name}: {contrast.treatment} against {contrast.control}"
        + "".join(f", {key}={value}" for key, value in contrast.setting.items())
        for name, contrast in findings.plan.contrasts.items()
    )
    return Table(
        "contrasts",
        "Accuracy on nested target expressions",
        ["Contrast", *COMPARED, "Published"],
        rows,
        f"{defined}. Unit: the world, each with 80 test expressions. Worlds: those where both fits "
        "pass the gate, of those run. p: the exact one-sided sign test; no intervals here.",
    )


def _shortcuts(findings: PlaceboFindings) -> Table:
    def row(name: str, arm: str) -> list[str]:
        keys = [f"accuracy/{name}", *(f"{name}/shortcut/{each}" for each in DESCRIPTIONS)]
        return [name, arm, *(number(findings.metrics.get(key)) for key in keys)]

    names = {name: name.replace("_", " ").capitalize() for name in DESCRIPTIONS}
    return Table(
        "shortcuts",
        "The treated arms beside shortcuts that compose nothing",
        ["Contrast", "Arm", "Its accuracy", *names.values()],
        [
            row(name, contrast.treatment)
            for name, contrast in findings.plan.contrasts.items()
            if f"accuracy/{name}" in findings.metrics
        ],
        "Means over all worlds run (the unit); no intervals. "
        + " ".join(f"{names[name]}: {what}." for name, what in DESCRIPTIONS.items()),
        text_columns=2,
    )


def _differences(findings: PlaceboFindings) -> Table:
    plan, rows = findings.plan, []
    for name, comparison in findings.contrasts.items():
        if t := comparison.t:
            rows.append(
                [
                    name,
                    str(len(comparison.pairs)),
                    f"{comparison.differences.mean():+.4f}",
                    interval(t.low, t.high),
                    p_value(findings.metrics[f"{name}/equivalence_p"]),
                    *(f"{findings.metrics[f'{name}/power/{rate}']:.2f}" for rate in plan.win_rates),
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


def _matched(findings: PlaceboFindings) -> Table:
    return Table(
        "settings",
        "Each kind of lesson against its own placebo, in each setting",
        ["Setting", "Lessons", *COMPARED],
        [
            [_setting_label(setting), treatment, *_compared(comparison)]
            for (setting, treatment, _), comparison in findings.matched.items()
        ],
        "Unit: the world; no intervals. Only the plan's contrasts carry a verdict. The other rows "
        "describe, their p is not adjusted, and fewer than five worlds cannot reach 0.05.",
        text_columns=2,
    )


def _arms(findings: PlaceboFindings) -> Table:
    arms = [
        (setting, name, fits, mean_scores(fits))
        for setting, by_condition in findings.arms.items()
        for name, fits in by_condition.items()
    ]
    shown = [key for key in SCORES if any(key in means for *_, means in arms)]
    several = len(findings.arms) > 1
    return Table(
        "arms",
        "Each arm",
        [*["Setting"] * several, "Arm", "Pass the gate", *(SCORES[key] for key in shown)],
        [
            [
                *[_setting_label(setting)] * several,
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


def _excluded(findings: PlaceboFindings) -> Table:
    rows = [
        [_setting_label(setting) or ABSENT, str(fit.world), f"{name} {fit.fault}"]
        for setting, by_condition in findings.arms.items()
        for name, fits in by_condition.items()
        for fit in fits.values()
        if fit.fault
    ]
    note = f"{len(rows)} fits (the unit). Each removes its world from the contrasts of its arm."
    return Table(
        "excluded", "Fits that fail the gate", ["Setting", "World", "Reason"], rows, note, 3
    )


def _setting_label(setting: Setting) -> str:
    return " ".join(f"{key.rpartition('.')[2]}={value}" for key, value in setting)
