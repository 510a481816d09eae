import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch

from benchmarks.placebo_grid_jax import as_jax_fit
from benchmarks.plain_decoder import PlainDecoder
from benchmarks.plain_layers import plain_names
from benchmarks.plain_lightning import plain_fit
from common.callbacks.budget import BudgetRecord
from common.experiment.library import experiment
from common.models.copy_head import CopyHead
from common.models.text import Alphabet, answered
from common.store.data import Dataset, ensure_dataset
from common.training.alone import train_alone
from common.training.member import Member
from common.training.packed import train_pack
from tests.devices import loss_on_meta
from transfer_placebo.generate import generate
from transfer_placebo.train import train

TRACED = (
    "condition=worked_traces",
    "model.copy_head=true",
    "model.frozen_tokens=true",
    "data.domains=2",
)


@pytest.fixture
def member(tmp_path):
    def build(*arguments):
        grid = experiment(
            "experiment=transfer_placebo/paper",
            "seed=0",
            "data.seed=1",
            f"root={tmp_path}",
            *arguments,
        )
        cell = grid.cells[0]
        ensure_dataset(cell.data_folder, {}, lambda: generate(cell.recipe.dataset()))
        fit = train(cell.recipe, Dataset(cell.data_folder))
        built = Member(fit, cell.recipe.trainer, torch.device("cpu"), cell.run.work)
        built.recipe, built.data = cell.recipe, Dataset(cell.data_folder)
        return built

    return build


def run(*members):
    if len(members) > 1:
        train_pack(members)
    else:
        train_alone(members[0])


def scores(model, tokens):
    return model(tokens[:, :-1], tokens.shape[1] - 1)[0].detach()


@pytest.mark.parametrize("condition", ["source_structure", "worked_traces", "no_lessons"])
@pytest.mark.parametrize("layers", [1, 2, 3])
def test_the_loss_and_its_gradients_match_the_plain_padded_decoder(member, condition, layers):
    fit = member(f"condition={condition}", f"model.layers={layers}").fit
    torch.manual_seed(0)
    for parameter in fit.model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    plain = PlainDecoder(fit.model.size)
    plain.load_state_dict(plain_names(fit.model.state_dict()))
    batch = {key: rows[fit.sampler.block(0)[0]] for key, rows in fit.rows.items()}
    ours, theirs = (
        fit.model.training_step(batch | {"weight": torch.ones(len(batch["tokens"]))}),
        plain.loss(batch),
    )
    (ours + theirs).backward()
    gradients = [
        {name: p.grad for name, p in model.named_parameters()} for model in (fit.model, plain)
    ]
    torch.testing.assert_close(
        (ours, plain_names(gradients[0])), (theirs, gradients[1]), atol=1e-5, rtol=0
    )


def test_the_benchmarks_baseline_trains_to_the_same_model(member):
    ours = member("trainer.max_steps=12", "trainer.warmup_steps=3")
    run(ours)
    tokens = ours.fit.rows["tokens"]
    theirs = plain_fit(train(ours.recipe, ours.data), ours.recipe.trainer)(
        tokens[:, :-1]
    ).log_softmax(2)
    torch.testing.assert_close(scores(ours.fit.model, tokens), theirs, atol=1e-3, rtol=0)


@pytest.mark.slow
def test_the_jax_baseline_trains_to_the_same_model(member, tmp_path):
    ours = member("trainer.max_steps=12", "trainer.warmup_steps=3")
    fit = as_jax_fit(ours.recipe, ours.data)
    (tmp_path / "0.fit").write_bytes(pickle.dumps(fit))
    # JAX runs in a process of its own, since its threads would make later forks unsafe.
    subprocess.run([sys.executable, "-m", "benchmarks.jax_placebo", tmp_path], check=True)
    run(ours)
    theirs = torch.from_numpy(np.load(tmp_path / "0.npy")).log_softmax(1)
    expected = [ours.fit.model(torch.tensor(prompts), 1)[0][:, 0] for prompts in fit.prompts]
    torch.testing.assert_close(theirs, torch.cat(expected), atol=1e-3, rtol=0)


def test_with_a_copy_head_cached_decoding_and_shared_prefixes_match_a_whole_pass(member):
    fit = member(*TRACED).fit
    model, prompts = fit.model, fit.rows["tokens"][-5:, :13]
    cached = model.generate(prompts, 17)
    whole = scores(model, torch.cat([prompts, cached.argmax(2)], dim=1))
    torch.testing.assert_close(cached, whole[:, 12:], atol=1e-4, rtol=0)
    torch.testing.assert_close(whole.exp().sum(2), torch.ones(5, 29))
    span, facts = model.spans[0], fit.rows["tokens"][:16]
    assert span.shared == 13
    whole = scores(model, facts)[:, span.answer - 1 : span.length - 1]
    torch.testing.assert_close(model.answer_scores(facts, span), whole, atol=1e-4, rtol=0)


def test_an_open_gate_gives_each_token_the_attention_on_its_positions():
    head = CopyHead(4)
    for parameter in head.parameters():
        torch.nn.init.zeros_(parameter)
    torch.nn.init.constant_(head.gate.bias, 50)
    written, tokens = torch.full((1, 1, 3), 1 / 3).log(), torch.tensor([[2, 0, 2, 2]])
    mixed = head(written, torch.ones(1, 1, 4), torch.ones(1, 4, 4), tokens, torch.zeros(()))
    assert mixed.exp().flatten().tolist() == pytest.approx([0.25, 0, 0.75])


@pytest.mark.slow
def test_the_gate_agrees_with_greedy_decoding(member):
    trained = member(*TRACED, "trainer.max_steps=300")
    run(trained)
    table, alphabet = (
        trained.data.read("train"),
        Alphabet(trained.data.manifest["evidence"]["alphabet"]),
    )
    decoded = [
        alphabet.decode(
            trained.fit.model.generate(alphabet.encode([prompt]), len(answer)).argmax(2)
        )
        == [answer]
        for prompt, answer in zip(table["prompt"], table["answer"], strict=True)
    ]
    assert 0 < sum(decoded) < len(decoded)
    assert (
        answered(trained.fit.model, alphabet.rows([*table["prompt"]], [*table["answer"]])).tolist()
        == decoded
    )
    assert trained.conclude()["gate"]["missed"] == [
        row for row, right in enumerate(decoded) if not right
    ]


def test_worlds_and_arms_in_one_pack_match_themselves_alone(member):
    settings = (*TRACED, "trainer.max_steps=8", "trainer.warmup_steps=2")
    other = (*settings, "condition=unchained_placebo", "seed=1")
    neighbour, packed, alone = member(*settings), member(*other), member(*other)
    frozen = packed.fit.model.tokens.weight.clone()
    run(neighbour, packed), run(alone)
    tokens = alone.fit.rows["tokens"]
    torch.testing.assert_close(
        scores(packed.fit.model, tokens), scores(alone.fit.model, tokens), atol=1e-3, rtol=0
    )
    assert torch.equal(packed.fit.model.tokens.weight, frozen)


def test_a_worlds_arms_record_one_budget_and_another_world_does_not(member):
    def budget(*arguments, steps=200):
        fit = member(*arguments).fit
        record = BudgetRecord(fit.model, fit.sampler)
        record.validate(steps, fit.model)
        return record.conclude(fit.model)["budget"]

    first = budget("condition=source_structure")
    assert first == budget("condition=atomic_placebo") == budget("condition=target_placebo")
    other = budget("seed=1", steps=201)
    assert all(first[key] != other[key] for key in first)


def test_a_step_makes_no_tensor_on_the_cpu_and_reads_no_value(member):
    assert loss_on_meta(member(*TRACED).fit).is_meta


@pytest.mark.parametrize("layer", ["blocks.0", "blocks.1", "blocks.0.qkv", "blocks.1.qkv"])
def test_a_hook_in_the_decoder_fires_in_training_and_decoding_and_can_patch(member, layer):
    fit = member(*TRACED, "model.layers=2").fit
    batch = {key: rows[fit.sampler.block(0)[0]] for key, rows in fit.rows.items()}
    prompts, seen = batch["tokens"][-3:, :13], []
    for call in (
        lambda: fit.model.training_step(batch),
        lambda: fit.model.generate(prompts, 3),
        lambda: fit.model(prompts, 1, final=True)[0],
    ):
        expected = call()
        with fit.model.get_submodule(layer).register_forward_hook(lambda *a: seen.append(a[2])):
            torch.testing.assert_close(call(), expected, atol=1e-4, rtol=0)
        with fit.model.get_submodule(layer).register_forward_hook(lambda *a: a[2].flip(2)):
            assert not torch.allclose(call(), expected, atol=1e-4)
    assert seen[-1].shape[:2] == prompts.shape


def test_without_spans_the_decoder_takes_any_rows(member):
    fit = member(*TRACED).fit
    batch = {key: rows[fit.sampler.block(0)[0]] for key, rows in fit.rows.items()}
    expected = fit.model.training_step(batch)
    fit.model.spans = ()
    flipped = {key: rows.flip(0) for key, rows in batch.items()}
    torch.testing.assert_close(fit.model.training_step(flipped, 0), expected)
