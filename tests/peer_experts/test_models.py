"""Llama checkpoints as others store them."""

import json
import shutil

import huggingface_hub
import pandas as pd
import pytest
import safetensors.torch
import torch

from common.errors import UsageError
from peer_experts.llama.pretrained import Pretrained
from peer_experts.serving.answering import Answerer
from peer_experts.teach import teaching
from tests.peer_experts.conftest import random_weights, recipe_of
from tests.tiny_llama import TEMPLATE, write_llama


@pytest.fixture
def edited(llama, tmp_path):
    def with_tensors(edit):
        folder = shutil.copytree(llama, tmp_path / "model")
        tensors = safetensors.torch.load_file(llama / "model.safetensors")
        edit(tensors)
        safetensors.torch.save_file(tensors, folder / "model.safetensors")
        return Pretrained(str(folder))

    return with_tensors


@pytest.mark.parametrize(
    "edit",
    [
        lambda t: t.update({"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(4)}),
        lambda t: t.update({"lm_head.weight": t.pop("model.embed_tokens.weight")}),
        lambda t: t.update({"lm_head.weight": t["model.embed_tokens.weight"].clone()}),
    ],
)
def test_another_way_of_storing_the_same_model_gives_the_same_tensors(edited, llama, edit):
    expected = Pretrained(str(llama)).tensors(torch.float32)
    torch.testing.assert_close(edited(edit).tensors(torch.float32), expected, atol=0, rtol=0)


def test_an_interpreter_that_lacks_a_tensor_is_refused_before_training(edited, llama, tmp_path):
    broken = edited(lambda tensors: tensors.pop("model.layers.1.mlp.up_proj.weight"))
    facts = pd.DataFrame({"city": ["Riga"]}, ["Al"])
    job = teaching.TeachingJob("crew", facts, broken.name, str(llama), "cpu")
    with pytest.raises(UsageError, match=r"layers\.1\.mlp\.up_proj\.weight is absent"):
        teaching.teach(job, tmp_path / "graph", lambda row: pytest.fail("It trained."))


def test_a_template_that_prints_the_date_does_not_print_todays(edited):
    model = edited(lambda tensors: None)
    (model.folder / "chat_template.jinja").write_text("{{ strftime_now('%F') }}" + TEMPLATE)
    text = model.chat.decode(model.chat.prompts([[("user", "Hi")]])[0])
    assert text.startswith("26 Jul 2024<|im_start|>")


def test_a_template_that_refuses_a_role_is_named(edited):
    model = edited(lambda tensors: None)
    (model.folder / "chat_template.jinja").write_text("{{ raise_exception('No system turn') }}")
    with pytest.raises(UsageError, match=r"does not take the roles system.*No system turn"):
        model.chat.prompts([[("system", "Hi")]])


@pytest.mark.parametrize("setting", ["original/once", "original/matching"])
def test_a_sentencepiece_tokeniser_adds_no_space_to_an_interpretation(tmp_path, directory, setting):
    model = write_llama(tmp_path, seed=0, layers=4, sentencepiece=True)
    weights = random_weights(model, model)
    chat = weights.chats["interpreter"]
    assert chat.decode(chat.encode(["a"])[0] + chat.encode(["b"])[0]) == "a b"
    changes = {"reading": recipe_of("improved").graph.reading, "roster": {"Orla": directory.fields}}
    guided = type(directory)(**dict(directory) | changes | {"setting": setting})
    (answer,) = Answerer(weights.unsharded("cpu"), weights.chats, guided).answer(["Orla"])
    read = json.loads(answer.interpretation)
    assert read["name"] == "Orla"
    assert read["field"] in (*directory.fields, "other")


def test_the_hub_is_not_asked_for_a_model_that_is_cached(llama, monkeypatch):
    calls = []
    monkeypatch.setattr(
        huggingface_hub, "snapshot_download", lambda _, **options: calls.append(options) or llama
    )
    assert Pretrained("some/model").folder == llama
    assert [options["local_files_only"] for options in calls] == [True]
