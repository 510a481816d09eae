import copy
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch._dynamo.utils import counters

from benchmarks.opm_step import check_agreement
from benchmarks.plain_layers import plain_names
from benchmarks.plain_opm import GatheredOpm, PlainOpm
from benchmarks.plain_opm_job import plain_cell
from common.experiment.library import experiment
from common.models import lookup
from common.training.alone import train_alone
from common.training.fit import Fit
from common.training.member import Member
from common.training.optimizer import learning_rate
from common.training.pack import Pack
from common.training.packed import train_pack
from common.training.sampler import BLOCK
from common.training.step import Step
from opm.inputs import encode, logits_of
from opm.task.terms import CELLS
from opm.train import architecture, balanced_batches, train
from tests.devices import NEEDS_GPU, loss_on_meta
from tests.opm.conftest import recipe_of

CONDITIONS = ["opm_shared", "domain_generalist", "proc_untied", "proc_clone"]
CPU, GPU = torch.device("cpu"), torch.device("cuda:0")


def member_of(recipe, data, folder, device=CPU):
    fit = train(recipe, data)
    return Member(Fit(fit.model, fit.rows, fit.sampler), recipe.trainer, device, folder)


def trained(recipes, data, folder, device=CPU, **options):
    members = [member_of(r, data, folder / str(r.seed), device) for r in recipes]
    if len(members) > 1:
        train_pack(members, **options)
    else:
        train_alone(members[0], **options)
    return [member.fit.model.eval() for member in members]


def plain_copy(recipe, model, kind=PlainOpm):
    plain = kind(architecture(recipe.model), recipe.condition)
    plain.load_state_dict(plain_names(model.state_dict()))
    return plain


def equal(one, other):
    return all(map(torch.equal, one.parameters(), other.parameters(), strict=True))


@pytest.mark.parametrize(
    "arguments",
    [
        *([f"condition={name}", "model.layers=2"] for name in CONDITIONS),
        ["condition=opm_shared", "model.layers=1"],
        ["condition=opm_shared", "model.layers=3"],
        ["condition=opm_shared", "model=opm_published", "trainer.batch_size=256"],
    ],
    ids=" ".join,
)
def test_logits_and_gradients_match_the_plain_implementation(data, arguments):
    recipe = recipe_of(*arguments)
    fit = train(recipe, data)
    torch.manual_seed(0)
    for parameter in fit.model.parameters():  # biases of zero and gains of one would hide a fault
        if parameter.ndim == 1:
            parameter.data += 0.1 * torch.randn_like(parameter)
    batch = torch.from_numpy(fit.sampler.block(0)[0])
    for kind in (PlainOpm, GatheredOpm):
        fit.model.zero_grad()
        rows = kind.inputs(data.read("train"))
        check_agreement(fit, plain_copy(recipe, fit.model, kind), rows, batch)


def test_the_benchmarks_plain_job_trains_to_the_same_model(data, tmp_path):
    steps = ("trainer.max_steps=12", "trainer.warmup_steps=3", "trainer.validate_every=12")
    recipe, rows = recipe_of("condition=proc_untied", *steps), data.read("validation")
    (ours,), plain = trained([recipe], data, tmp_path), plain_cell(recipe, data, compiled=False)
    expected = plain(plain.inputs(rows))
    torch.testing.assert_close(logits_of(ours, encode(rows)), expected, atol=1e-3, rtol=0)


@pytest.mark.slow
def test_training_matches_a_plain_loop_with_torchs_adamw_and_clipping(data, tmp_path):
    recipe = recipe_of(
        "condition=proc_untied", "trainer.max_steps=8", "trainer.warmup_steps=2", "trainer.clip=0.1"
    )
    fit, rows, settings = train(recipe, data), PlainOpm.inputs(data.read("train")), recipe.trainer
    plain = plain_copy(recipe, fit.model)
    start = plain(rows).detach()
    optimizer = torch.optim.AdamW(
        plain.parameters(), betas=settings.betas, weight_decay=settings.weight_decay
    )
    for step, index in enumerate(fit.sampler.block(0)[:8], 1):
        batch = {key: value[index[index >= 0]] for key, value in rows.items()}
        optimizer.param_groups[0]["lr"] = learning_rate(step, settings)
        optimizer.zero_grad()
        nn.functional.cross_entropy(plain(batch), batch["label"]).backward()
        assert nn.utils.clip_grad_norm_(plain.parameters(), settings.clip) > settings.clip
        optimizer.step()
    (ours,) = trained([recipe], data, tmp_path)
    assert (plain(rows) - start).abs().max() > 0.1
    torch.testing.assert_close(logits_of(ours, fit.rows), plain(rows), atol=1e-3, rtol=0)


@pytest.mark.parametrize("device", [CPU, pytest.param(GPU, marks=NEEDS_GPU)])
@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_member_of_a_pack_matches_itself_alone_with_dropout(data, tmp_path, condition, device):
    settings = (
        f"condition={condition}",
        "model.dropout=0.1",
        "model.layers=2",
        "trainer.warmup_steps=4",
    )
    recipes = [recipe_of(*settings, f"seed={seed}") for seed in (1, 2)]
    rows = encode(data.read("validation"))
    packed, alone = (
        trained(recipes, data, tmp_path, device),
        trained(recipes[1:], data, tmp_path, device),
    )
    torch.testing.assert_close(
        logits_of(packed[1], rows), logits_of(alone[0], rows), atol=1e-3, rtol=0
    )


def test_the_forms_that_are_compiled_for_a_gpu_match_the_plain_implementation(data, monkeypatch):
    monkeypatch.setattr(lookup, "is_compiling_for_gpu", lambda x: True)
    recipe = recipe_of("condition=opm_shared", "model.layers=2")
    fit, rows = train(recipe, data), PlainOpm.inputs(data.read("train"))
    batch = torch.from_numpy(fit.sampler.block(0)[0])
    check_agreement(fit, plain_copy(recipe, fit.model), rows, batch)


@NEEDS_GPU
def test_cuda_graphs_train_as_eager_steps_do(data, tmp_path):
    settings = ("condition=opm_shared", "model.dropout=0.1", "trainer.max_steps=8")
    recipes = [recipe_of(*settings, "trainer.warmup_steps=4", f"seed={seed}") for seed in (1, 2)]
    torch.compiler.reset()
    counters.clear()
    eager, graphed = (
        logits_of(model, encode(data.read("validation")))
        for compiled in (False, True)
        for model in trained(recipes, data, tmp_path, GPU, compiled=compiled)[1:]
    )
    assert not counters["inductor"]["cudagraph_skips"]
    torch.testing.assert_close(graphed, eager, atol=1e-3, rtol=0)


@NEEDS_GPU
def test_the_host_never_waits_for_the_gpu_between_validations(data, tmp_path):
    last = BLOCK + 8  # so that new batches are drawn on the way
    recipes = [
        recipe_of(
            "condition=opm_shared",
            f"seed={seed}",
            f"trainer.max_steps={last}",
            f"trainer.validate_every={last}",
        )
        for seed in (1, 2)
    ]
    seen = []

    def forbid_waiting(step):
        seen.append(step)
        torch.cuda.set_sync_debug_mode("error" if 2 <= step < last - 1 else "default")

    try:
        trained(recipes, data, tmp_path, GPU, on_step=forbid_waiting)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert seen == [*range(1, last + 1)]


@pytest.mark.slow
def test_a_packs_step_is_one_graph_that_is_never_traced_again(data, tmp_path):
    recipes = [
        recipe_of("condition=domain_generalist", "model.dropout=0.1", f"seed={s}") for s in (1, 2)
    ]
    members = [member_of(recipe, data, tmp_path) for recipe in recipes]
    pack, graphs = Pack(members, [Step(member.fit.model) for member in members]), []
    torch.compiler.reset()
    pack.losses = torch.compile(
        pack.losses, fullgraph=True, backend=lambda g, _: graphs.append(g) or g
    )
    for step in (0, 1, 2, 200):
        pack.training_step(step)
    assert len(graphs) == 1


@pytest.mark.parametrize("condition", ["opm_shared", "proc_untied", "proc_clone"])
def test_withheld_copies_and_sentinels_get_no_gradient_and_never_change(data, tmp_path, condition):
    recipe = recipe_of(f"condition={condition}")
    fit = train(recipe, data)
    before, used = (
        copy.deepcopy(fit.model),
        {fit.model.route(*CELLS[c]) for c in recipe.data.observed},
    )
    assert (len(used), len(before.transitions)) == (
        (4, 8) if condition == "opm_shared" else (9, 24)
    )
    batch = {key: value[fit.sampler.block(0)[0]] for key, value in fit.rows.items()}
    fit.model.training_step(batch | {"weight": torch.ones(len(batch["label"]))}).backward()
    (after,) = trained([recipe], data, tmp_path)
    for index, module in enumerate(fit.model.transitions):
        assert {p.grad is not None for p in module.parameters()} == {index in used}
        assert equal(before.transitions[index], after.transitions[index]) == (index not in used)


def test_clones_start_equal_and_then_diverge_and_untied_sets_never_were(data, tmp_path):
    recipe = recipe_of("condition=proc_clone")
    start = train(recipe, data).model.transitions
    assert all(equal(start[i], start[i + offset]) for i in range(8) for offset in (8, 16))
    end = trained([recipe], data, tmp_path)[0].transitions
    assert not any(equal(end[i], end[i + 8]) for i in range(4))
    untied = train(recipe_of("condition=proc_untied"), data).model.transitions
    assert not any(equal(untied[i], untied[i + 8]) for i in range(8))


def test_conditions_share_their_batches_and_all_initial_weights_but_the_transitions(data):
    first, *others = (train(recipe_of(f"condition={name}"), data) for name in CONDITIONS)
    common = {k: v for k, v in first.model.state_dict().items() if not k.startswith("transitions")}
    for other in others:
        assert all(
            torch.equal(value, other.model.state_dict()[key]) for key, value in common.items()
        )
        assert (other.sampler.block(3) == first.sampler.block(3)).all()
    assert not equal(first.model, train(recipe_of("condition=opm_shared", "seed=0"), data).model)


def test_unselected_facts_cannot_change_a_logit(data):
    recipe, rows = recipe_of("condition=opm_shared"), data.read("structural").head(100)
    model = train(recipe, data).model.eval()

    def replaced(selected):
        changed = rows.copy()
        for i in range(12):
            is_read = (rows["evidence_0"] == i) | (rows["evidence_1"] == i)
            changed[f"fact_{i}"] = (
                rows[f"fact_{i}"].astype(str).mask(is_read == selected, "o31 ~ o30")
            )
        return changed

    plain = plain_copy(recipe, model)
    for logits in (lambda t: logits_of(model, encode(t)), lambda t: plain(PlainOpm.inputs(t))):
        assert torch.equal(logits(replaced(selected=False)), logits(rows))
        assert (logits(replaced(selected=True)) != logits(rows)).any(dim=1).all()


def test_a_batch_has_equal_operations_and_labels_and_near_equal_domains(data):
    rows = encode(data.read("train"))
    sampler, layout = balanced_batches(rows, 256, seed=0)
    operation_of_row = np.repeat([r.operation for r in layout], [r.size for r in layout])
    domain_of_row = np.repeat([r.domain for r in layout], [r.size for r in layout])
    totals = 0
    for batch in sampler.block(0)[:6]:
        domain, operation, label = (
            rows[key].numpy()[batch[batch >= 0]] for key in ("domain", "operation", "label")
        )
        assert np.bincount(2 * operation + label).tolist() == [32] * 8
        assert np.ptp(np.bincount(domain)) <= 2
        assert (operation == operation_of_row[batch >= 0]).all()
        assert (domain == domain_of_row[batch >= 0]).all()
        totals += np.bincount(domain)
    assert np.ptp(totals) == 0


def test_the_paper_experiment_is_the_published_protocol():
    cells = experiment("experiment=opm/paper", "condition=opm_shared").cells
    recipe = cells[0].recipe
    assert [cell.recipe.seed for cell in cells] == [1101, 2202, 3303, 4404, 5505]
    assert [size for _, size in recipe.data.examples] == [8000, 800, 800, 3000, 400, 400]
    assert (recipe.trainer.batch_size, recipe.trainer.precision) == (256, "32-true")
    rates = [learning_rate(step, recipe.trainer) for step in (1000, 2000, 26000, 50000)]
    assert rates == pytest.approx([3e-4, 6e-4, 3.15e-4, 3e-5])


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_step_makes_no_tensor_on_the_cpu_and_reads_no_value(data, condition):
    fit = train(recipe_of(f"condition={condition}", "model.layers=2"), data)
    assert loss_on_meta(fit).is_meta


@pytest.mark.parametrize("condition", ["opm_shared", "vanilla_moe", "dense_transformer"])
def test_without_a_layout_a_step_takes_rows_in_any_order(data, condition):
    fit = train(recipe_of(f"condition={condition}"), data)
    index = torch.from_numpy(fit.sampler.block(0)[0])
    batch = {key: rows[index] for key, rows in fit.rows.items()}
    expected = fit.model.training_step(batch | {"weight": (index >= 0).float()})
    drawn = index[index >= 0][torch.randperm(int((index >= 0).sum()))]
    shuffled = {key: rows[drawn] for key, rows in fit.rows.items()}
    fit.model.layout = ()
    torch.testing.assert_close(fit.model.training_step(shuffled, 0), expected)
    torch.testing.assert_close(fit.model.logits(shuffled), logits_of(fit.model, shuffled))


@pytest.mark.parametrize("condition", ["opm_shared", "dense_transformer"])
def test_a_hook_on_any_block_or_its_projection_fires_and_changes_no_logit(data, condition):
    fit = train(recipe_of(f"condition={condition}", "model.layers=2"), data)
    rows = {key: value[::9] for key, value in fit.rows.items()}
    expected, seen = logits_of(fit.model, rows), []
    for name, layer in fit.model.named_modules():
        if re.search(r"blocks\.\d(\.qkv)?$", name):
            with layer.register_forward_hook(lambda _, x, y: seen.append(y)):
                torch.testing.assert_close(logits_of(fit.model, rows), expected, atol=1e-5, rtol=0)
            assert seen.pop().ndim == 3, name  # every position
            assert not seen
