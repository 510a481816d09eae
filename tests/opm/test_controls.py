import numpy as np
import pandas as pd
import pytest
import torch

from common.experiment.library import experiment
from common.models import mixture
from common.seeds import stream
from opm.generate import draw_split
from opm.inputs import cells_of, encode, load, logits_of
from opm.oracle import Oracle
from opm.probes.costs import traced_costs
from opm.results.effects import Effect
from opm.results.tuning import choose
from opm.results.verdicts import decide_control, decide_h1
from opm.task.leakage import check_balance
from opm.task.notation import FACT_TOKENS, NOTATIONS, tokenise
from opm.task.terms import CELLS, Domain, Relation
from opm.task.translation import translated, with_foreign_state
from opm.train import train
from tests.devices import loss_on_meta
from tests.opm.conftest import recipe_of

CONTROLS = ["opm_dense_exec", "dense_transformer", "vanilla_moe", "oracle_moe", "bindings_only"]
ORACLE = Oracle(None, (), 0)


def model_of(condition, data, *arguments):
    return train(recipe_of(f"condition={condition}", *arguments), data).model.eval()


@pytest.mark.slow
def test_dense_execution_gives_the_shared_logits_at_eight_times_the_module_flops(data):
    rows, models = (
        load(data, "validation"),
        [model_of(c, data) for c in ("opm_shared", CONTROLS[0])],
    )
    for parameter in models[0].parameters():  # as after training, when no two modules are alike
        parameter.data += 0.1 * torch.randn_like(parameter)
    models[1].load_state_dict(models[0].state_dict())
    assert torch.equal(*(logits_of(model, rows) for model in models))
    shared, dense = (traced_costs(model, rows) for model in models)
    assert shared["module_flops"] == 1.5 * 2 * (128 * 64 + 128 * 128 + 128 * 64)
    assert dense["module_flops"] == 8 * shared["module_flops"]
    assert dense["flops"] - shared["flops"] == 7 * shared["module_flops"]
    module = sum(p.numel() for p in models[0].transitions[0].parameters())
    assert dense["active_parameters"] == shared["stored_parameters"]
    assert shared["active_parameters"] == shared["stored_parameters"] - 7 * module


@pytest.mark.parametrize("size", ["opm_small", "opm_published"])
def test_a_mixture_matches_the_shared_models_flops(data, size):
    rows = load(data, "validation")
    shared, mixed = (
        traced_costs(model_of(name, data, f"model={size}"), rows)["flops"]
        for name in ("opm_shared", "vanilla_moe")
    )
    assert mixed == pytest.approx(shared, rel=0.02)


def test_running_only_the_chosen_experts_equals_running_all(data, monkeypatch):
    model, rows = model_of("oracle_moe", data), load(data, "validation")
    sparse = logits_of(model, rows)
    monkeypatch.setattr(mixture, "is_eager_on_cpu", lambda _: False)
    torch.testing.assert_close(logits_of(model, rows), sparse)


@pytest.mark.slow
@pytest.mark.parametrize("condition", CONTROLS)
def test_a_control_reads_only_what_it_is_given_and_can_train_on_a_gpu(data, condition):
    model, rows = model_of(condition, data), load(data, "validation")

    def moves(key, changed, among=slice(None)):
        difference = logits_of(model, {**rows, key: changed}) - logits_of(model, rows)
        return bool(difference[among].abs().max() > 1e-4)

    one_step, swapped = rows["operation"] < 2, rows["facts"].clone()
    swapped[:, 1] = swapped[:, 1].roll(1, 0)
    assert not moves("facts", swapped, one_step)
    assert moves("facts", swapped, ~one_step) == (condition != "bindings_only")
    assert moves("fact_ids", rows["fact_ids"].roll(1, 0))
    other = torch.where(one_step, 1 - rows["operation"], rows["operation"])
    assert moves("operation", other) == (condition != "vanilla_moe")
    assert loss_on_meta(train(recipe_of(f"condition={condition}"), data)).is_meta


@pytest.mark.parametrize(
    ("observed", "low", "high", "p", "outcome"),
    [
        (0.98, 0.1, 0.2, 0.01, "supported"),
        (0.979, 0.1, 0.2, 0.01, "inconclusive"),
        (0.979, -0.1, 0.0, 0.5, "inconclusive"),
        (0.98, 0.1, 0.2, 0.06, "inconclusive"),
        (0.98, -0.1, 0.02, 0.5, "not_supported"),
    ],
)
def test_a_control_that_did_not_learn_supports_no_conclusion(observed, low, high, p, outcome):
    metrics = {"accuracy/interpolation/opm_shared": 1, "accuracy/interpolation/c": observed}
    effect, plan = (
        Effect(pd.Series([0.1] * 5), low, high, None),
        experiment("experiment=opm/quick").plan,
    )
    assert decide_control("c", effect, metrics | {"delta/c/p_holm": p}, plan).outcome == outcome


@pytest.mark.parametrize(("name", "outcome"), [("quick", "supported"), ("surface", "inconclusive")])
def test_on_the_harder_task_h1_needs_models_that_read_the_notation(name, outcome):
    plan = experiment(f"experiment=opm/{name}").plan
    blind = {
        f"accuracy/interpolation/{c}": 0.88 for c in (plan.treatment, *plan.interpolation_peers)
    }
    assert decide_h1(Effect(pd.Series([0.1] * 20), 0.1, 0.1, None), blind, plan).outcome == outcome


def test_a_tie_goes_to_the_lower_rate_and_then_the_lower_dropout():
    scores = {(6e-4, 0.0): 0.999, (3e-4, 0.1): 0.998, (1e-4, 0.0): 0.9979}
    assert choose(scores, 0.001) == (3e-4, 0.1)
    assert choose(scores | {(3e-4, 0.0): 0.998}, 0.001) == (3e-4, 0.0)


def test_with_relation_corruptions_the_ids_alone_no_longer_decide_the_label():
    rows = draw_split(recipe_of("data.relation_corruptions=true").data, "train", 240)
    check_balance("train", rows)
    assert logits_of(ORACLE, encode(rows)).argmax(1).tolist() == rows["label"].tolist()
    corrupted = rows.query("kind == 'relation' and operation == 'CHAIN'")
    assert len(corrupted) > 100
    for one, other in (("query_a", "first_a"), ("first_b", "second_a"), ("second_b", "query_b")):
        assert (corrupted[one] == corrupted[other]).all()


def test_a_translation_is_the_same_fact_in_the_other_notation():
    def written(domain):
        facts = [(f, r, 1, 34 if r > 2 else 2) for f in (0, 1) for r in range(Relation.WITHIN)]
        texts = pd.Series([NOTATIONS[domain].write(*fact) for fact in facts])
        return torch.from_numpy(tokenise(texts, FACT_TOKENS))

    for source in Domain:
        for target in Domain:
            ours = translated(written(source), np.full(10, target))
            assert torch.equal(ours, written(target))


def test_interchange_and_swapping_keep_each_label_and_show_no_withheld_pair(data):
    recipe, plain = recipe_of("condition=shared_interchange"), load(data, "train")
    withheld = [[*CELLS].index(pair) for pair in recipe.data.withheld]
    mixed, foreign = (
        train(recipe, data).rows,
        with_foreign_state(plain, recipe.data.withheld, stream(0)),
    )
    for rows in (mixed, foreign):
        assert torch.equal(logits_of(ORACLE, rows).argmax(1), plain["label"])
    assert (foreign["domain"] != plain["domain"]).all()
    assert not np.isin(cells_of(foreign), withheld).any()
    source = plain["domain"].numpy()
    for domain in Domain:
        there = translated(plain["facts"][:, 0], np.full(len(source), domain))
        used = plain["operation"][(mixed["facts"][:, 0] == there).all(1)]
        assert not np.isin(4 * domain + used, withheld).any()
    assert 0.45 < (mixed["facts"] != plain["facts"]).any(2).float().mean() < 0.55


def test_coverage_keeps_that_many_examples_of_each_pair_and_label(data):
    rows = train(recipe_of("condition=opm_shared", "coverage=7"), data).rows
    assert (2 * cells_of(rows) + rows["label"]).unique(return_counts=True)[1].tolist() == [7] * 18
