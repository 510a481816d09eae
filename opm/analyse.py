"""The fourth stage: score the runs, estimate the effects, and decide the plan's claims."""

from collections.abc import Mapping, Sequence

import pandas as pd

from common.results import FinishedGrid, FinishedRun
from common.study import UsageError
from opm.plan import Plan
from opm.results.effects import effects_of
from opm.results.findings import OpmFindings
from opm.results.mechanism import Interventions, judge_mechanism, score_interventions
from opm.results.metrics import (
    accuracy_metrics,
    calibration_and_spread_metrics,
    cost_metrics,
    effect_metrics,
    leakage_metrics,
    link_metrics,
    relation_metrics,
    seed_metrics,
    untrained_probe_metrics,
)
from opm.results.scores import (
    ORACLE,
    Runs,
    kinds_by_seed,
    labelled_predictions,
    recipe_of,
    score_runs,
    withheld_by_seed,
)
from opm.results.shortcuts import shortcuts_correct
from opm.results.tuning import tune_each_condition
from opm.results.verdicts import (
    decide_aim,
    decide_control,
    decide_each_kind,
    decide_h1,
    decide_shortcut,
)
from opm.task.examples import pair_numbers
from opm.task.terms import CELLS, LINKS, TEST_SPLITS


def analyse(grid: FinishedGrid, plan: Plan) -> OpmFindings:
    tunings = tune_each_condition(grid.runs, plan)  # before any test label is opened
    runs = _by_condition_and_seed([run for tuning in tunings.values() for run in tuning.runs])
    data = grid.runs[0].data
    examples = {split: grid.labelled(data, split) for split in TEST_SPLITS}
    leakage_probes = data.manifest["evidence"]["probes"]

    links = {LINKS: grid.labelled(data, LINKS)} if LINKS in data.sealed_splits else {}
    scores, withheld = score_runs(runs, examples | links), examples["recombination"]
    shortcuts = shortcuts_correct(withheld, recipe_of(grid.runs[0]).unaided)
    shortcuts = shortcuts.groupby(pair_numbers(withheld)).mean().rename(dict(enumerate(CELLS)))
    by_seed = withheld_by_seed(scores.accuracies).drop(columns=ORACLE, errors="ignore")
    effects = effects_of(by_seed, scores.correct, withheld, plan)
    metrics = {
        **accuracy_metrics(scores.accuracies),
        **effect_metrics(effects),
        **cost_metrics(runs),
        **leakage_metrics(leakage_probes),
        **relation_metrics(scores),
        **link_metrics(scores, shortcuts),
        **calibration_and_spread_metrics(scores, by_seed),
        **seed_metrics(scores, effects.get(plan.rival), plan),
    }
    if plan.treatment in by_seed:
        metrics["accuracy/recombination/treatment"] = float(by_seed[plan.treatment].mean())
    verdicts = {}
    if plan.aim:
        verdicts["aim"] = decide_aim(by_seed, plan.treatment, plan.aim.accuracy, plan)
        best = metrics["shortcut/best"]
        verdicts["beats_shortcut"] = decide_shortcut(by_seed, best, plan)
    if plan.aim and (each_kind := plan.aim.each_kind) is not None:
        verdicts["each_kind"] = decide_each_kind(kinds_by_seed(scores.links), each_kind, plan)
    verdicts["h1"] = decide_h1(effects.get(plan.rival), metrics, plan)
    for control in plan.controls:
        verdicts[f"beats/{control}"] = decide_control(control, effects.get(control), metrics, plan)

    helped = None
    if plan.help:
        treatment, rival = plan.help.treatment, plan.help.rival
        between, both = plan.between(treatment, rival), by_seed.filter([treatment, rival])
        helped = effects_of(both, scores.correct, withheld, between).get(rival)
        metrics |= effect_metrics({"helped": helped} if helped else {})
        verdicts["helped"] = decide_h1(helped, metrics, between)
        verdicts["aim"] = decide_aim(by_seed, treatment, plan.help.aim, plan)

    mechanism = None
    if plan.mechanism:
        interventions = _interventions_by_seed(runs, examples, plan.treatment)
        mechanism = judge_mechanism(interventions, metrics, leakage_probes, plan, plan.mechanism)
        metrics |= {**mechanism.metrics, **untrained_probe_metrics(runs, plan.treatment)}
        verdicts |= mechanism.verdicts

    return OpmFindings(
        metrics,
        verdicts,
        plan=plan,
        recipe=recipe_of(grid.runs[0]),
        accuracies=scores.accuracies,
        effects=effects,
        helped=helped,
        curves=_learning_curves(runs),
        leakage_probes=leakage_probes,
        tunings=tunings,
        mechanism=mechanism,
        links=scores.links,
        shortcuts=shortcuts,
    )


def _by_condition_and_seed(chosen: Sequence[FinishedRun]) -> Runs:
    runs = {(run.recipe.condition, run.recipe.seed): run for run in chosen}
    if len(runs) < len(chosen) or len({run.data.fingerprint for run in chosen}) > 1:
        raise UsageError(
            "This analysis needs one run for each condition and seed, all on the same data. "
            "Sweep any other key on the command line, which gives a report for each value."
        )
    return runs


def _interventions_by_seed(
    runs: Runs, examples: Mapping[str, pd.DataFrame], treatment: str
) -> dict[int, Interventions]:
    """Score the treatment's interventions. If any of its seeds lacks them, no seed counts."""
    interventions = {}
    for (condition, seed), run in runs.items():
        if condition == treatment:
            rows = labelled_predictions(run, examples)
            if "without_all" not in rows:
                return {}
            interventions[seed] = score_interventions(rows, run.evidence["evidence_probes"])
    return interventions


def _learning_curves(runs: Runs) -> pd.DataFrame:
    return pd.concat(
        run.history().assign(condition=name, seed=seed, selected=run.run.manifest["selected_step"])
        for (name, seed), run in runs.items()
    )
