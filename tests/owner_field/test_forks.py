import json
import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import safetensors.torch
import torch

import owner_field
from benchmarks.plain_owner_field import plain_answers, plain_fork
from common.errors import WithheldError
from common.experiment.library import experiment
from common.store.data import Dataset
from common.study import Run, Workspace
from owner_field.fork import part_of
from owner_field.inspection import inspect
from owner_field.integrity import Integrity
from owner_field.model import ByteDecoder, tokenise
from owner_field.scores import classify
from owner_field.train import train
from tests.lab import COMMAND, IN_PROCESS, TINY_OWNER_FIELD, Lab

PAPER = ("experiment=owner_field/paper", "data.seed=1", "foundation=narrow", "seed=0", "coverage=8")
LEARNS = (
    *PAPER,
    "foundation.data.examples=200",
    "foundation.trainer.max_steps=20",
    "trainer.lr=5e-3",
    "trainer.max_steps=200",
    "data.inspected=32",
    "coverage=64",
)


def weights_of(folder):
    return safetensors.torch.load_file(folder / "weights.safetensors")


@pytest.fixture
def tiny(tmp_path):
    return Lab(tmp_path, *PAPER, *TINY_OWNER_FIELD, "condition=symbolic")


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("forks"), *LEARNS, "condition=symbolic")
    return lab, lab.train()


@pytest.mark.slow
def test_a_fork_memorises_and_the_reports_numbers_follow_from_the_stored_files(learnt):
    lab, report = learnt
    entry, metrics = lab.json("status")[-1], report["metrics"]
    predictions = pd.read_parquet(Path(entry["dir"], "predictions.parquet")).set_index("split")
    for split, file in [
        ("acquisition", "acquisition"),
        ("retention", "retention"),
        ("hidden", "sealed/hidden"),
    ]:
        answers = pd.read_parquet(Path(entry["data"], f"{file}.parquet"))["answer"].to_numpy()
        assert (
            metrics[f"coverage_64/{split}"] == (predictions["prediction"][split] == answers).mean()
        )
        assert metrics[f"foundation/{split}"] == (predictions["step_0"][split] == answers).mean()
    assert [
        metrics[key]
        for key in ("foundation/acquisition", "coverage_64/acquisition", "coverage_64/hidden")
    ] == [0, 1, 0]
    assert metrics["coverage_64/first_error_5"] == 1  # NODE_ is right, and the letter is not
    assert [*predictions.filter(like="step_")] == [f"step_{step}" for step in (0, 40, 80, 120, 200)]
    assert not pd.read_parquet(Path(entry["dir"], "history.parquet")).filter(like="hidden").size
    assert report["verdicts"]["memorisation"] == "not_evaluable"


@pytest.mark.slow
def test_inspection_finds_what_the_architecture_forces(learnt):
    lab, _ = learnt
    entry, recipe = lab.json("status")[-1], experiment(*lab.fixed).cells[-1].recipe
    model, data = ByteDecoder(recipe.foundation.model, (), 0).eval(), Dataset(Path(entry["data"]))
    model.load_state_dict(weights_of(Path(entry["dir"])))
    with torch.no_grad():
        untrained = ByteDecoder(recipe.foundation.model, (), 0)
        means = inspect(model, untrained, data.read("inspected"), data.read("acquisition")).mean()
    assert means["probe_0"] == 1 / 8  # before any attention the deciding position knows nothing
    reported = learnt[1]["metrics"]
    assert reported["coverage_64/untrained_probe_1"] == means["untrained_probe_1"] > 0.5
    assert reported["shortcut/same_place/hidden"] == 1
    assert means["patch_owner_0"] == means["patch_deciding_2"] > 0.3  # both are the donor's own run
    assert (
        means["patch_owner_2"] == means["patch_deciding_0"] < means["patch_owner_0"]
    )  # and no patch


@pytest.mark.slow
def test_the_benchmarks_baseline_trains_to_the_same_fork(tiny):
    tiny.train()
    parent, fork = tiny.folders()
    recipe, data = (
        experiment(*tiny.fixed).cells[-1].recipe,
        Dataset(Path(tiny.json("status")[-1]["data"])),
    )
    plain, answers = plain_fork(recipe, data, weights_of(parent))
    ours = ByteDecoder(recipe.foundation.model, (), 0)
    ours.load_state_dict(weights_of(fork))
    tokens = tokenise(data.read("acquisition"))["tokens"]
    torch.testing.assert_close(
        ours(tokens, tokens.shape[1])[0], plain(tokens).log_softmax(2), atol=1e-3, rtol=0
    )
    assert sorted(answers) == [0, 2, 4]
    prompts = data.read("retention")["prompt"].tolist()
    assert ours.answer(prompts) == plain_answers(plain, prompts)


@pytest.mark.slow
def test_with_a_window_cached_decoding_and_shared_prefixes_match_a_whole_pass(tiny):
    grid = ("foundation=lookup", "condition=replay")
    tiny.train(*grid)
    recipe, data = (
        experiment(*tiny.fixed, *grid).cells[-1].recipe,
        Dataset(Path(tiny.json("status", *grid)[-1]["data"])),
    )
    workspace = Workspace(Run(tiny.folder), [], "cpu", recipe.trainer.max_steps)
    fit = train(recipe, data, workspace, weights_of(tiny.folders(*grid)[0]))
    model, span, tokens = fit.model, fit.model.spans[0], fit.rows["tokens"][:4]
    assert span.shared == len("Record owner=NODE_")
    whole = model(tokens[:, : span.length - 1], span.length - span.answer)[0]
    torch.testing.assert_close(model.answer_scores(tokens, span), whole, atol=1e-4, rtol=0)
    cached = model.generate(tokens[:, :3], 12)
    whole = model(torch.cat([tokens[:, :3], cached.argmax(2)[:, :-1]], dim=1), 12)[0]
    torch.testing.assert_close(cached, whole, atol=1e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "parts"),
    [
        ("symbolic", {"embeddings", "attention", "mlps"}),
        ("embeddings_only", {"embeddings"}),
        ("attention_only", {"attention"}),
        ("mlps_only", {"mlps"}),
        ("low_rank", {"embeddings", "attention", "mlps"}),
    ],
)
def test_the_record_shows_which_parameters_changed(tiny, condition, parts):
    tiny.train(f"condition={condition}")
    parent, fork = tiny.folders(f"condition={condition}")
    before, after = weights_of(parent), weights_of(fork)
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert before.keys() == after.keys()
    assert (
        set(json.loads((fork / "manifest.json").read_text())["evidence"]["parameters"]["changed"])
        == changed
    )
    assert set(map(part_of, changed)) == parts
    if condition == "low_rank":
        assert (
            torch.linalg.matrix_rank(after["head.weight"] - before["head.weight"], atol=1e-6) == 8
        )


@pytest.mark.slow
def test_an_edit_to_predict_reuses_the_weights_and_the_answers_of_earlier_steps(tiny):
    source = Path(shutil.copytree(Path(owner_field.__file__).parent, tiny.folder / "owner_field"))
    path = os.pathsep.join([str(tiny.folder), os.environ.get("PYTHONPATH", "")])

    def run():
        """Runs the copy of the study, and returns the folders of all finished runs."""
        line = [COMMAND, *tiny.line("run", IN_PROCESS, "condition=symbolic,low_rank")]
        subprocess.run(line, env=os.environ | {"PYTHONPATH": path}, cwd=tiny.folder, check=True)
        return {manifest.parent for manifest in tiny.root.glob("runs/*/*/*/manifest.json")}

    first, predict = run(), source / "predict.py"
    predict.write_text(predict.read_text().replace("**by_step", "**by_step, edited=1"))
    forks = [folder for folder in run() - first if "foundation" not in folder.parent.name]
    assert len(forks) == 2
    for folder in forks:
        log = (folder / "log.txt").read_text()
        assert "predicting again" in log
        assert "starting on" not in log
        (earlier,) = first.intersection(folder.parent.iterdir())
        before, after = (pd.read_parquet(run / "predictions.parquet") for run in (earlier, folder))
        assert [*after.filter(like="step_")] == ["step_0", "step_2", "step_4"]
        assert after.equals(before.assign(edited=1))


def test_a_parameter_that_appears_in_a_fork_is_caught():
    model = torch.nn.Linear(2, 2)
    with pytest.raises(WithheldError, match="bias appeared or vanished"):
        Integrity({"weight": model.weight}).conclude(model)


@pytest.mark.slow
def test_writing_to_the_foundation_is_refused_and_an_altered_one_stops_every_fork(tiny):
    tiny.train()
    foundation = Run(tiny.folders()[0])
    with pytest.raises(WithheldError, match="never written to"):
        foundation.store("weights.safetensors", b"")
    weights = foundation.folder / "weights.safetensors"
    assert not weights.stat().st_mode & 0o222
    altered = weights_of(foundation.folder)
    altered["head.bias"][0] += 1
    weights.unlink()
    safetensors.torch.save_file(altered, weights)
    assert tiny("run", IN_PROCESS, "seed=1,2", status=1).err.count(f"{weights} is corrupt") == 2
    assert f"{weights} is corrupt" in tiny("report", status=1).err


@pytest.mark.slow
def test_a_rule_of_ones_own_needs_only_a_config_file(tiny):
    (tiny.folder / "rule").mkdir()
    (tiny.folder / "rule" / "city.yaml").write_text(
        "# @package data.rule\n"
        'template: "{carrier} ships parcel {parcel} to {city}. Where to?"\n'
        'answer: city\nprefix: ""\n'
        "symbols: {train: [Oslo, Łódź, Lima], hidden: [Quito, Pune], development: [Köln, 東京]}\n"
        "fields: {carrier: [Air, Overland], parcel: {first: 1, last: 50}}\n"
    )
    lab = Lab(tiny.folder, f"--config-dir={tiny.folder}", *tiny.fixed, "rule=city")
    assert "coverage_8/hidden" in lab.train()["metrics"]
    rows = pd.read_parquet(Path(lab.json("status")[-1]["data"], "acquisition.parquet"))
    assert (
        rows["prompt"].str.fullmatch(r"\w+ ships parcel \d+ to (Oslo|Łódź|Lima)\. Where to\?").all()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("acquisition", "hidden", "result"),
    [
        (0.94, 1, "not acquired"),
        (0.95, 0.125, "memorised"),
        (1, 0.1875, "partial"),
        (1, 0.875, "generalised"),
    ],
)
def test_a_fork_is_classified_by_the_rule(acquisition, hidden, result):
    assert classify(acquisition, hidden, experiment(*PAPER).plan) == result
