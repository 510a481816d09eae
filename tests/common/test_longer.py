"""Snapshots along the way, and going on from a finished run to more steps."""

import inspect
import re

import pandas as pd
import pytest
import safetensors.torch
import torch
from zoo_study import kinds

from common.launch import extend
from tests.lab import IN_PROCESS, Lab

CONSTANT = "trainer.final_lr=null"
# Those of the zoo that keep state in a different way each.
KINDS = (
    "Tied",
    "BatchNorm",
    "OurDropout",
    "Logging",
    "TorchDropout",
    "LateByCounter",
    "Hooks",
    "Metrics",
    "TwoOptimizers",
    "Groups",
    "Replay",
    "Loaded",
    "StopsEarly",
    "Augmented",
    "BriefEpochs",
    "Pruned",
    "FromDataModule",
    "Finetuned",
)
START_AGAIN = ("Groups", "StopsEarly", "Pruned")


def weights(path):
    return safetensors.torch.load_file(path / "weights.safetensors")


@pytest.mark.slow
@pytest.mark.parametrize("packs", [(), ("launch.pack_size=2",)])
@pytest.mark.parametrize("shorter", [40, 47])  # at a validation, and between two
def test_a_longer_run_goes_on_and_equals_one_that_was_so_long_at_once(toy, packs, shorter):
    line = (CONSTANT, "data.seed=1", "trainer.snapshot_every=15", *packs)
    expected = toy.undisturbed(*line, "trainer.max_steps=70")
    toy.train(*line, f"trainer.max_steps={shorter}")
    before = len(toy.trace())
    said = toy("run", IN_PROCESS, *line, "trainer.max_steps=70").err
    assert f"2 cells went on from step {shorter - 1} of a shorter run" in said
    assert min(step for *_, step, _ in toy.trace()[before:]) >= shorter
    assert toy.results(*line, "trainer.max_steps=70") == expected
    assert toy.states(*line, f"trainer.max_steps={shorter}") == ["done", "done"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "edit", "reason"),
    [
        ((), "None", "its rate falls"),
        ((CONSTANT,), "recipe.trainer.max_steps", "reads `max_steps`"),
        ((CONSTANT,), "recipe.trainer.model_dump()", "all of the trainer's settings"),
        ((CONSTANT,), "recipe.total", "reads `max_steps`"),
        ((CONSTANT,), "lambda: len(model.trainer.train_dataloader)", "reads `train_dataloader`"),
        ((CONSTANT,), "dict(recipe)", "all of the trainer's settings"),
    ],
)
def test_training_that_may_depend_on_its_length_starts_again(toy, line, edit, reason):
    total = "    @property\n    def total(self):\n        return self.trainer.max_steps\n\n"
    toy.edit("toy_study/recipe.py", "    def parent", f"{total}    def parent")
    toy.edit("toy_study/stages.py", "    if parent:", f"    _ = {edit}\n    if parent:")
    toy.train(*line, "seed=0", "trainer.max_steps=20")
    said = toy("run", IN_PROCESS, *line, "seed=0", "trainer.max_steps=40").err
    assert "1 cell could not go on from a shorter run" in said
    assert reason in said
    assert [step for *_, step, _ in toy.trace()] == [20, 20, 40]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["deleted", "corrupt", "other rate", "other code"])
def test_only_a_whole_checkpoint_of_the_same_training_is_gone_on_from(toy, fault):
    line = (CONSTANT, "seed=0")
    toy.train(*line, "trainer.max_steps=20", *["trainer.lr=0.01"] * (fault == "other rate"))
    (path,) = toy.root.rglob("last-*.pt")
    if fault in ("deleted", "corrupt"):
        path.unlink()
    if fault == "corrupt":
        path.write_bytes(b"half")
    if fault == "other code":
        toy.edit("toy_study/stages.py", "nn.GELU()", "nn.ReLU()")
    assert "went on" not in toy("run", IN_PROCESS, *line).err
    assert toy.results(*line) == toy.undisturbed(*line)


@pytest.mark.slow
def test_snapshots_change_no_result_and_equal_the_runs_that_end_there(toy):
    line = (CONSTANT, "data.seed=1", "seed=0")
    toy.edit("toy_study/stages.py", "[selection, Faults(recipe)]", "[Faults(recipe)]")
    # Nothing that `predict` does to the model may reach training.
    toy.edit(
        "toy_study/stages.py",
        '    return pd.DataFrame({"split',
        '    model.half()\n    model.float()\n    return pd.DataFrame({"split',
    )
    toy.train(*line, "trainer.snapshot_every=15")
    cell = toy.grid(*line, "trainer.snapshot_every=15").cell(seed=0)
    assert cell.run.snapshots == [15, 30, 45, 50]
    for steps in (50, 15):
        other = Lab(toy.folder / str(steps), *toy.fixed)
        other.train(*line, f"trainer.max_steps={steps}")
        ended = other.grid(*line, f"trainer.max_steps={steps}").cell(seed=0)
        pd.testing.assert_frame_equal(cell.predictions(steps), ended.predictions(), rtol=0, atol=0)
        torch.testing.assert_close(
            cell.model(steps).state_dict(), weights(ended.run.folder), rtol=0, atol=0
        )


@pytest.mark.slow
def test_snapshots_survive_a_failure_and_are_predicted_again_after_an_edit(toy):
    line = ("seed=0", "trainer.snapshot_every=15")
    expected = toy.undisturbed(*line)
    toy.plant(0, 40, "raise once")
    toy("run", IN_PROCESS, *line, status=1)
    toy.train(*line)
    assert toy.results(*line) == expected
    before, trace = toy.grid(*line).cell().predictions(30), toy.trace()
    toy.edit("toy_study/stages.py", '"margin": margin', '"margin": -margin')
    toy.train(*line)
    assert toy.trace() == trace
    assert toy.grid(*line).cell().predictions(30)["margin"].equals(-before["margin"])


def test_too_many_snapshots_are_refused_before_any_work(toy):
    line = ("trainer.snapshot_every=1", "trainer.max_steps=1000000")
    assert "would keep over 2,000 copies" in toy("run", *line, status=2).err


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_module_goes_on_and_is_loaded_as_it_was_stored(zoo, monkeypatch, kind):
    module = getattr(kinds, kind)
    classes = [each for each in module.__mro__ if each.__module__ == kinds.__name__]
    if not re.search("|".join(extend._LENGTH), "".join(map(inspect.getsource, classes))):
        # All kinds lie in one file, which counts whole, and some of the others read the length.
        monkeypatch.setattr(extend, "_training_code", lambda cell: ())
    line = (f"kind={kind}", *module.overrides, "seed=0" if module.alone else "launch.pack_size=2")
    line += ("trainer.snapshot_every=16",)

    def results():  # equal attributes need not pickle to equal bytes
        return [
            {k: v for k, v in files.items() if "state" not in k} for files, _ in zoo.results(*line)
        ]

    said = zoo("run", IN_PROCESS, *line).err
    assert ("The snapshots have no predictions" in said) == (kind == "Pruned")
    expected, zoo.root = results(), zoo.folder / "in two parts"
    zoo.train(*line, "trainer.max_steps=28")
    said = zoo("run", IN_PROCESS, *line).err
    assert ("went on from step" in said) == (kind not in START_AGAIN)
    assert results() == expected
    cell = zoo.grid(*line).cell(seed=0)
    torch.testing.assert_close(cell.model().state_dict(), weights(cell.run.folder), rtol=0, atol=0)
