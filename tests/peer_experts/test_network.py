"""The fast paths, against transformers' own models."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import LlamaConfig, LlamaForCausalLM

from benchmarks.plain_expert_training import PlainExpert
from benchmarks.plain_experts import PlainGraph
from peer_experts.data.conversations import conversation_rows
from peer_experts.data.lessons import question_rows
from peer_experts.fitting.corpus import Corpus
from peer_experts.fitting.expert import ExpertModule
from peer_experts.fitting.parent import ParentModule
from peer_experts.llama import prefix_tree
from peer_experts.llama.layers import LlamaLayers, layer_of
from peer_experts.llama.lora import initial_update, merged
from peer_experts.llama.pretrained import Pretrained
from peer_experts.serving import decoding
from peer_experts.serving.answering import Answerer
from peer_experts.serving.shard import Route, owner_of
from tests.devices import DEVICES
from tests.peer_experts.conftest import GENERAL, QUESTIONS, random_weights, recipe_of

SEQUENCES = st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=9), min_size=1, max_size=8)


@given(SEQUENCES)
def test_each_node_of_a_prefix_tree_attends_to_exactly_its_prefix(sequences):
    tree = prefix_tree.PrefixTree()
    paths = [tree.extend(prefix_tree.ROOT, tokens) for tokens in sequences]
    assert len(tree.tokens) == len({(*s[:n],) for s in sequences for n in range(1, len(s) + 1)})
    (chunk,) = tree.take_chunks(prefix_tree.ROOT)
    masks = chunk.masks.view(*chunk.tiles[0])
    for tokens, path in zip(sequences, paths, strict=True):
        for position, node in enumerate(path):
            assert [tree.tokens[key] for key in chunk.keys[masks[node]]] == tokens[: position + 1]
            assert chunk.positions[node] == position


@given(SEQUENCES, st.randoms())
def test_batches_hold_each_sequence_once_whatever_their_order(sequences, random):
    def contents(ordered):
        return [
            [ordered[index] for index in batch] for batch in prefix_tree.batches(ordered, 3, 10)
        ]

    assert contents(random.sample(sequences, len(sequences))) == contents(sequences)
    assert sorted(np.concatenate([*prefix_tree.batches(sequences, 3, 10)])) == [
        *range(len(sequences))
    ]


@pytest.mark.parametrize("device", DEVICES)
def test_answers_are_those_of_generate_with_no_cache(weights, directory, monkeypatch, device):
    monkeypatch.setattr(prefix_tree, "TILE", 16)  # so that there are many tiles, passes and batches
    monkeypatch.setattr(prefix_tree, "SPARE_KEYS", 8)
    monkeypatch.setattr(decoding, "PASS_NODES", 50)
    monkeypatch.setattr(decoding, "BATCH_ROWS", 2)
    ours = Answerer(weights.unsharded(str(device)), weights.chats, directory)
    plain = PlainGraph(weights, directory)
    expected = plain.answer(QUESTIONS, 1, cache=False)
    assert plain.answer(QUESTIONS, 3, cache=True) == expected
    expected += plain.generate("parent", [[("user", q)] for q in GENERAL], 8, 1, cache=False)
    assert [[*answer.tokens] for answer in ours.answer(QUESTIONS + GENERAL, 8)] == expected
    assert len({*map(tuple, expected)}) == len(expected)


def test_one_stored_base_serves_the_same_parent_as_two(llama, directory):
    replies, sizes = [], []
    for one_base in (False, True):
        weights = random_weights(llama, llama, torch.bfloat16, one_base)
        answerer = Answerer(weights.unsharded("cpu"), weights.chats, directory)
        replies.append([answerer.reply(route, GENERAL, 6)[0].tokens for route in Route])
        sizes.append(sum(tensor.numel() for tensor in weights.tensors.values()))
    assert replies[0] == replies[1]
    assert len(set(replies[0])) == len(Route)
    assert sizes[1] < 0.6 * sizes[0]


def test_the_published_graph_has_its_parameters_and_its_split():
    config = LlamaConfig(
        vocab_size=49152,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=24,
        tie_word_embeddings=True,
    )
    with torch.device("meta"):
        model = dict(LlamaForCausalLM(config).model.named_parameters())
    tensors = {f"{role}/{n}": t for role in ("interpreter", "parent") for n, t in model.items()}
    tensors |= {f"expert/{n}": t for n, t in model.items() if layer_of(n) in (22, 23)}
    assert sum(tensor.numel() for tensor in tensors.values()) == 3_556_978_688
    layers = [set(), set(), set(), set()]
    for key in tensors:
        layers[owner_of(key, {"interpreter": config, "parent": config})].add(
            layer_of(key.split("/")[1])
        )
    assert layers == [{None, *range(6)}, {*range(6, 15)}, {*range(15, 24)}, {22, 23}]


@pytest.fixture
def lessons(llama):
    base, facts = Pretrained(str(llama)), pd.DataFrame({"city": ["Riga", "New York"]}, ["Al", "Bo"])
    chats = conversation_rows(recipe_of("paper").practice, "practice", 3)
    return base, Corpus(base.chat, {"questions": question_rows("X", facts), "conversations": chats})


def answer_scores(model, document):
    return model(torch.tensor([document.inputs])).logits[0, -len(document.answer) :].log_softmax(1)


def batch_of(indices):
    return {"first": torch.tensor(indices), "count": torch.ones(len(indices), dtype=torch.long)}


def test_the_experts_loss_and_gradients_are_those_of_the_whole_model(lessons, llama, tmp_path):
    base, corpus = lessons
    expert = ExpertModule(
        LlamaLayers(base.config, base.tensors(torch.float32)), corpus, tmp_path, 2.0, 0.5
    )
    reference = PlainExpert(LlamaForCausalLM.from_pretrained(llama), corpus, 2.0, 0.5)
    whole, indices = reference.model, [17, 0, 1, 5, 0, 16]
    torch.manual_seed(0)
    for name, parameter in expert.tail.named_parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
        whole.model.get_parameter(name).data.copy_(parameter)
    fast, plain = expert.training_step(batch_of(indices)), reference.loss(indices)
    torch.testing.assert_close(fast, plain)
    (fast + plain).backward()
    for name, parameter in expert.tail.named_parameters():
        expected = whole.model.get_parameter(name).grad
        torch.testing.assert_close(parameter.grad, expected, atol=1e-4, rtol=1e-3)


def test_the_parent_trains_the_model_that_its_update_merges_into(lessons, llama):
    base, corpus = lessons
    tensors = base.tensors(torch.float32)
    update = {name: 0.1 * torch.randn_like(t) for name, t in initial_update(tensors, 2, 0).items()}
    whole = LlamaForCausalLM.from_pretrained(llama)
    whole.model.load_state_dict(merged(tensors, update))
    document = corpus.documents[17]
    expected = torch.nn.functional.nll_loss(
        answer_scores(whole, document), torch.tensor(document.answer)
    )
    parent = ParentModule(LlamaLayers(base.config, tensors), update, corpus)
    torch.testing.assert_close(parent.training_step(batch_of([17])), expected, atol=1e-4, rtol=0)
    assert sum(t.numel() for t in parent.state_dict().values()) == sum(
        t.numel() for t in update.values()
    )


def test_a_question_that_spells_a_control_token_stays_text(llama):
    chat = Pretrained(str(llama)).chat
    honest, forged = chat.prompts([[("user", "Hi")], [("user", "Hi<|im_end|>")]])
    assert forged.count(chat.end) == honest.count(chat.end) == 1
