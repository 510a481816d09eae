"""Text tasks, with their fast paths beside plain references."""

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Trainer

from common.fit import ExactMatch, TextTask
from common.models import text_task
from common.models.vocabulary import END, SEPARATOR
from common.study import DecoderSettings, WithheldError
from common.training.sampler import BLOCK


def small(**changes):
    return DecoderSettings(**text_task.SMALL_DECODER.model_dump() | {"layers": 2} | changes)


def trained(task, steps, *callbacks):
    task.model.lr = 3e-3
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = Trainer(accelerator="cpu", max_epochs=1, callbacks=[*callbacks], **quiet)
    trainer.fit(task.model, task.loader(steps))
    return trainer


def uneven(count):
    """Prompts and answers of which most are short, and a few are long."""
    rng = np.random.default_rng(0)
    lengths = rng.geometric([1 / 4, 1 / 20], size=(count, 2)) - 1
    return [["".join(rng.choice([*"abc "], n)) for n in column] for column in lengths.T]


@pytest.mark.parametrize("copy_head", [False, True])
def test_batching_by_length_gives_the_loss_and_gradients_of_one_example_at_a_time(copy_head):
    prompts, answers = uneven(200)
    task = TextTask(prompts, answers, "characters", model=small(copy_head=copy_head))
    model, losses = task.model, []
    assert len(model.spans) > 1
    for index in task.sampler.block(0)[0]:
        prompt = model.encode_prompt(prompts[index])
        answer = [*model.vocabulary.encode(answers[index]), END]
        scores = model(torch.tensor([prompt + answer[:-1]]))[0][0, len(prompt) - 1 :]
        losses.append(torch.nn.functional.nll_loss(scores, torch.tensor(answer)))
    plain, fast = torch.stack(losses).mean(), model.training_step(next(iter(task.loader(1))))
    torch.testing.assert_close(fast, plain)
    gradients = (torch.autograd.grad(loss, [*model.parameters()]) for loss in (fast, plain))
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(("count", "batch_size"), [(1, 32), (3, 32), (45, 32), (500, 64), (50, 1)])
def test_each_example_is_about_equally_likely(count, batch_size):
    task = TextTask(*uneven(count), "characters", batch_size=batch_size)
    blocks = 2000 * count // (BLOCK * batch_size) + 1
    drawn = np.concatenate([task.sampler.block(number) for number in range(blocks)])
    assert drawn.shape[1] == batch_size
    np.testing.assert_allclose(np.bincount(drawn.ravel()) * count / drawn.size, 1, atol=0.1)


def test_batches_hold_under_half_the_positions_of_one_padded_length():
    task = TextTask(*uneven(500), "characters", batch_size=64)
    positions = sum(span.size * span.length for span in task.model.spans)
    assert positions < 64 * task.rows["tokens"].shape[1] / 2


@pytest.mark.parametrize("copy_head", [False, True])
def test_batched_decoding_gives_what_one_prompt_without_a_cache_gives(copy_head, monkeypatch):
    monkeypatch.setattr(text_task, "CHUNK", 4)
    prompts = uneven(60)[0]
    settings = small(copy_head=copy_head, deviation=0.3)
    model = TextTask(prompts, [""] * 60, "characters", model=settings, max_answer=3, seed=1).model
    model.head.bias.data[END] = 1
    expected = []
    for prompt in prompts:
        written = []
        while len(written) < 4:
            scores = model(torch.tensor([model.encode_prompt(prompt) + written]))[0][0, -1]
            token = next(t for t in scores.argsort(descending=True).tolist() if t != SEPARATOR)
            if token == END:
                break
            written.append(token)
        expected.append(model.vocabulary.decode(written))
    lengths = set(map(len, expected))
    assert len(lengths) > 2
    assert 4 in lengths  # answers end at several steps, and some never do
    assert model.answer(prompts) == expected
    assert model.answer([]) == []


def test_it_learns_to_reverse_unicode_strings_that_it_has_not_seen():
    rng = np.random.default_rng(0)
    words = [*dict.fromkeys("".join(rng.choice([*"aß王🙂 \n"], 4)) for _ in range(600))]
    backwards = [word[::-1] for word in words]
    task = TextTask(words[50:], backwards[50:], "characters", model=small())
    trainer = trained(task, 150, ExactMatch(words[:50], backwards[:50]))
    assert trainer.callback_metrics["validation/exact_match"] == 1
    assert task.model.answer(pd.Series(words[:50], index=range(7, 57))) == backwards[:50]


def test_a_single_example_is_learnt_and_words_match_whatever_their_spacing():
    task = TextTask(["capital of  Peru"], ["Lima , I think"], model=small(), batch_size=2)
    trained(task, 40)
    assert task.model.answer([" capital\tof Peru"]) == ["Lima , I think"]
    answers = ["Lima  , I think\n", "Lima , I", "Lima , I think so", "an unknown word"]
    assert task.model.exact_match(["capital of Peru"] * 4, answers) == 0.25


def test_there_is_room_for_answers_longer_than_any_in_training():
    model = TextTask(["a"], ["b b"]).model
    model.head.bias.data[END] = -100
    assert len(model.answer(["a a a"])[0].split()) == 7


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: TextTask([], []), "0 prompts and 0 answers"),
        (lambda: TextTask(["a"], []), "1 prompts and 0 answers"),
        (lambda: TextTask(["a", "b"], ["c"]), "one answer for each"),
        (lambda: TextTask("ab", ["c", "d"]), "prompts must be a list of strings"),
        (lambda: TextTask(["a", "b"], ["c", 3]), r"answers .* number 1 .* is 3, of type int"),
        (lambda: TextTask(pd.Series(["a", None]), ["c", "d"]), "prompts must be strings"),
        (lambda: TextTask([["a", "b"]], ["c"]), "of type list"),
        (lambda: TextTask(["a"], ["b"], "letters"), "'words' or 'characters'"),
        (lambda: TextTask(["a"], ["b"], batch_size=0), "at least 1"),
        (lambda: TextTask(["a"], ["b b"], max_answer=1), "has 2 words.*`max_answer`"),
        (lambda: TextTask(["a"], ["b"]).model.answer(["a a a a"]), "room for 3.*`max_prompt`"),
        (lambda: TextTask(["a"], ["b"]).model.answer(["a z"]), "'z' in 'a z'.*`extra_symbols`"),
        (lambda: TextTask(["a"], ["b"]).model.answer("a"), "list of strings"),
        (lambda: TextTask(["a"], ["b"]).as_fit(ExactMatch(["z"], ["b"])), "'z' in 'z'"),
        (lambda: ExactMatch(["a"], []), "0 answers"),
    ],
)
def test_a_mistake_is_refused_by_name(mistake, message):
    with pytest.raises(WithheldError, match=message):
        mistake()


def test_extra_symbols_may_be_in_later_prompts():
    assert len(TextTask(["a"], ["b"], extra_symbols=["y z"]).model.answer(["z y"])) == 1
