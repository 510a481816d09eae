from types import SimpleNamespace

import pandas as pd
import pytest

from common.experiment.library import experiment
from owner_field.examples import rule_examples
from owner_field.scores import classify
from owner_field.shortcuts import shortcut_answers
from owner_field.verdicts import (
    diagnosis_verdicts,
    paired_effect,
    repair_verdicts,
    reproduction_verdicts,
)


def plan_of(name):
    return experiment(f"experiment=owner_field/{name}", "seed=0", "condition=symbolic").plan


def forks(hidden, acquisition=1.0, retention=0.5, hard=1.0, lost=0):
    def fork(score):
        final = {
            "acquisition": acquisition,
            "hidden": score,
            "retention": retention,
            "hidden_hard": hard,
        }
        fork_class = classify(acquisition, score, plan_of("paper"))
        return SimpleNamespace(
            final=pd.Series(final), sizes=dict.fromkeys(final, 16), lost=lost, fork_class=fork_class
        )

    return dict(enumerate(map(fork, hidden)))


@pytest.mark.parametrize(
    ("scores", "outcomes"),
    [
        ({"hidden": [0, 0, 0], "retention": 0}, ["supported", "supported"]),
        ({"hidden": [0, 0, 0.25]}, ["not_supported", "not_supported"]),
        ({"hidden": [0, 0, 0], "acquisition": 0.9}, ["not_supported", "not_supported"]),
        ({"hidden": [0, 0]}, ["not_evaluable", "not_evaluable"]),
    ],
)
def test_the_reproduction_must_hold_on_each_seed(scores, outcomes):
    plan = plan_of("paper")
    verdicts = reproduction_verdicts({"coverage_64": forks(**scores)}, plan.reproduction, plan)
    assert [verdict.outcome for verdict in verdicts.values()] == outcomes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scores", "outcomes"),
    [
        ({"hidden": [1] * 5}, ["supported", "supported"]),
        ({"hidden": [1] * 4 + [15 / 16]}, ["not_supported", "supported"]),
        ({"hidden": [1] * 5, "lost": 1, "hard": 0.94}, ["not_supported", "not_supported"]),
        ({"hidden": [1] * 4}, ["not_evaluable", "not_evaluable"]),
    ],
)
def test_the_repair_must_hold_on_each_seed(scores, outcomes):
    plan = plan_of("repair")
    verdicts = repair_verdicts({"repaired": forks(**scores)}, plan.repair, plan)
    assert [verdict.outcome for verdict in verdicts.values()] == outcomes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scores", "outcome"),
    [
        ({"hidden": [0.5, 0.6, 0.7, 0.6, 0.5]}, "supported"),
        ({"hidden": [0] * 5}, "not_supported"),
        ({"hidden": [0, 0, 0, 0.9, 0.5]}, "inconclusive"),
        ({"hidden": [0] * 5, "acquisition": 0.5}, "not_evaluable"),
        ({"hidden": [1] * 4}, "not_evaluable"),
    ],
)
def test_a_suspect_is_a_cause_only_on_acquired_forks_with_a_sure_gain(scores, outcome):
    plan = plan_of("diagnosis")
    effects = {("long_run", "coverage_64"): paired_effect(forks(**scores), forks([0] * 5), plan)}
    verdicts = diagnosis_verdicts(effects, plan.diagnosis)
    assert verdicts["run_length"].outcome == outcome
    assert verdicts["owners"].outcome == "not_evaluable"


def test_a_fixed_place_answers_only_new_bytes_of_the_hard_set_and_the_prefix_answers_all():
    recipe = experiment("experiment=owner_field/repair", "data.seed=1").cells[-1].recipe
    splits = rule_examples(recipe.dataset())
    shortcuts, hard = shortcut_answers(recipe.data.rule, splits["acquisition"]), splits["hard"]
    assert hard["prompt"].map(shortcuts["after_prefix"]).eq(hard["answer"]).all()
    right = hard["prompt"].map(shortcuts["same_place"]).eq(hard["answer"])
    by_kind = right.groupby(hard["difficulty"].to_numpy()).mean()
    assert by_kind.to_dict() == {"longer": 0, "reordered": 0.2, "new_bytes": 1, "all_three": 0}
