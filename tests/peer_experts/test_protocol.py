"""The whole protocol, through the command."""

import gc
import importlib.util
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

from common.code.reach import code_of
from common.experiment.library import experiment
from common.store.data import Dataset
from common.store.workspace import Workspace
from peer_experts import evaluation
from peer_experts.data.grading import right_answers
from peer_experts.plan import Plan
from peer_experts.protocol import preparation, served
from peer_experts.results.intervals import interval_over
from peer_experts.serving.answering import Answerer
from peer_experts.serving.shard import Shard
from tests.lab import IN_PROCESS, Lab, tiny_experts

PARENT, EXPERT, PROBE, PREPARED, REPLAY, DEVELOPMENT, FINAL = range(7)
PROBED = "graph.probed=[parent/repeated,original/once]"
LENIENT = "gate.accuracy=0"


def tiny(llama):
    return "experiment=peer_experts/quick", *tiny_experts(llama), "data.seed=1", PROBED


@pytest.fixture(scope="module")
def finished(llama, tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("protocol"), *tiny(llama), LENIENT)
    return lab, lab.train()


@pytest.fixture
def copied(finished, tmp_path):
    lab = Lab(tmp_path, *finished[0].fixed)
    shutil.copytree(finished[0].root, lab.root)
    return lab


@pytest.mark.slow
def test_a_graph_that_gains_nothing_fails_the_gate_on_that_alone(finished):
    lab, report = finished
    gate = pd.read_csv(Path(report["dir"], "tables", "gate.csv"), index_col=0)["Result"]
    assert gate[gate == "FAIL"].index.tolist() == ["gain"]
    assert report["verdicts"] == {"gate": "not_supported"}
    metrics = report["metrics"]
    assert (metrics["replay/same"], metrics["final/total"], metrics["final/correct"]) == (8, 16, 0)
    assert metrics["final/errors/interpreter"] == 16
    assert {
        "probe/parent/repeated/answers",
        "final/gain_low",
        "final/expert_alone",
    } < metrics.keys()
    shards = lab.folders()[PREPARED].glob("owner*")
    stored = [t.numel() for path in shards for t in safetensors.torch.load_file(path).values()]
    assert metrics["stored_parameters"] == sum(stored)


@pytest.mark.slow
def test_the_experts_run_keeps_its_optimiser_state(finished):
    folder = finished[0].folders()[EXPERT]
    weights, moments = (
        safetensors.torch.load_file(folder / f"{name}.safetensors")
        for name in ("weights", "optimiser")
    )
    assert {name.split(".")[2] for name in weights} == {"6", "7"}
    for name, weight in weights.items():
        assert moments[f"exp_avg_sq/{name}"].shape == weight.shape
        assert moments[f"exp_avg/{name}"].any()


@pytest.mark.slow
def test_an_ineligible_graph_is_asked_no_final_question_and_opens_no_label(copied):
    shutil.rmtree(copied.root / "ledger")
    strict = ("gate.accuracy=0.5", "graph.probed=[original/once]")
    report = copied.train(*strict)
    assert report["verdicts"] == {"gate": "not_evaluable"}
    assert not [name for name in report["metrics"] if name.startswith("final")]
    assert [*copied.predictions(*strict)[FINAL]] == ["example", "split"]
    assert not (copied.root / "ledger").exists()


def remake_from(lab, stage):
    for folder in lab.folders()[stage:]:
        shutil.rmtree(folder)


@pytest.mark.slow
def test_a_parent_that_changed_fails_both_retention_checks(copied, monkeypatch):
    losses = Answerer.losses  # patched here, where the record is made, and not in the owners
    monkeypatch.setattr(
        Answerer, "losses", lambda *arguments: np.nextafter(losses(*arguments), 0).tolist()
    )
    monkeypatch.setattr(preparation, "SKILL_TOKENS", 5)
    remake_from(copied, PREPARED)
    gate = pd.read_csv(Path(copied.train()["dir"], "tables", "gate.csv"), index_col=0)["Result"]
    assert gate[["skills", "conversations"]].tolist() == ["FAIL", "FAIL"]


@pytest.mark.slow
def test_owners_that_do_not_reproduce_the_probe_keep_the_final_shut(copied, monkeypatch):
    monkeypatch.setattr(preparation, "ANSWER_TOKENS", 3)
    remake_from(copied, PREPARED)
    assert "the owners reproduced 0 of 8" in copied("run", IN_PROCESS).out


@pytest.mark.slow
def test_stages_on_other_kinds_of_device_pass_the_same_checks(copied, finished, monkeypatch):
    losses, owners, held = Answerer.losses, served.Owners, []
    remake_from(copied, PREPARED)
    with monkeypatch.context() as patch:  # a device that rounds differently prepares the graph
        patch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "another")
        patch.setattr(Answerer, "losses", lambda *given: np.nextafter(losses(*given), 0).tolist())
        patch.setattr(evaluation, "replay", None)
        copied("run", IN_PROCESS, status=1)

    def shards():
        return sum(type(item) is Shard for item in gc.get_objects())

    gc.collect()
    before = shards()
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: held.append(shards() - before))
    monkeypatch.setattr(served, "Owners", lambda *given: held.append("owners") or owners(*given))
    copied.train()
    assert held == [0, "owners"] * 3  # the worker has given back its weights before they start
    here, there = copied.manifests(), finished[0].manifests()
    for stage, check in ((REPLAY, "same"), (FINAL, "skills"), (FINAL, "conversations")):
        assert here[stage]["evidence"][check] == there[stage]["evidence"][check]
        assert "retained_again" in here[stage]["evidence"].keys() - there[stage]["evidence"].keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["owner1.safetensors", "plan.json", "retained.json", "graph.json"])
def test_a_changed_file_of_the_record_stops_the_final_by_name(copied, name):
    path = copied.folders()[PREPARED] / name
    path.chmod(0o644)
    path.write_bytes(path.read_bytes() + b" ")
    remake_from(copied, FINAL)
    assert name in copied("run", IN_PROCESS, status=1).err


@pytest.mark.slow
def test_the_record_refuses_another_plan_other_inputs_and_other_code(finished, tmp_path):
    lab = finished[0]
    cells = experiment(*lab.fixed, f"root={lab.root}").cells
    final, data = cells[FINAL], Dataset(cells[FINAL].data_folder)
    workspace = Workspace(final.run, cells[DEVELOPMENT].run.lineage(), "cpu", 1)
    assert (
        preparation.prepared_graph(final.recipe, data, workspace).folder
        == cells[PREPARED].run.folder
    )

    class Reworded(Dataset):
        def read(self, split):
            rows = super().read(split)
            return rows.assign(question="Who?") if split == "final" else rows

    easier = final.recipe.model_copy(
        update={"gate": final.recipe.gate.model_copy(update={"gain": 0})}
    )
    elsewhere = Workspace(type(final.run)(tmp_path / "0123"), workspace.ancestors, "cpu", 1)
    for arguments, named in (
        ((easier, data, workspace), "'gate' in the plan"),
        ((final.recipe, Reworded(data.folder), workspace), "'final' in the inputs"),
        ((final.recipe, data, elsewhere), "'hash' in the code"),
    ):
        with pytest.raises(Exception, match=named):
            preparation.prepared_graph(*arguments)


@pytest.mark.slow
def test_a_graph_prepared_in_fp32_is_checked_in_fp32_on_a_device_with_bf16(finished, monkeypatch):
    cells = experiment(*finished[0].fixed, f"root={finished[0].root}").cells
    final, data = cells[FINAL], Dataset(cells[FINAL].data_folder)
    workspace = Workspace(final.run, cells[DEVELOPMENT].run.lineage(), "cpu", 1)
    trainer = final.recipe.trainer.model_copy(update={"precision": "bf16-mixed"})
    tuning = final.recipe.tuning
    tuning = tuning.model_copy(
        update={"trainer": tuning.trainer.model_copy(update={"precision": trainer.precision})}
    )
    recipe = final.recipe.model_copy(update={"trainer": trainer, "tuning": tuning})
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "another")
    graph = preparation.prepared_graph(recipe, data, workspace)
    recorded = graph.read_json("retained")
    assert preparation.retained_outputs(graph, [*recorded], recipe, data, workspace) == recorded


@pytest.mark.slow
def test_a_model_that_changed_on_disk_makes_the_stages_that_read_it_stale(lab, llama, tmp_path):
    model = shutil.copytree(llama, tmp_path / "model")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evaluation, "probe", None)
        lab("run", IN_PROCESS, *tiny(model), status=1)
    assert lab.states(*tiny(model))[:2] == ["done", "done"]
    config = json.loads((model / "config.json").read_text())
    (model / "config.json").write_text(json.dumps(config | {"rms_norm_eps": 0.1}))
    assert lab.states(*tiny(model))[:2] == ["stale", "stale"]
    error = lab("run", IN_PROCESS, *tiny(model), "accept_stale=true", status=1).err
    assert f"The model '{model}' has changed" in error


@pytest.mark.slow
def test_an_interrupted_final_keeps_the_answers_that_it_had(copied, monkeypatch):
    expected = copied.predictions()[FINAL]
    remake_from(copied, FINAL)
    with monkeypatch.context() as patch:
        patch.setattr(served, "_retention", None)
        copied("run", IN_PROCESS, status=1)
    monkeypatch.setattr(served.Owners, "answer", None)
    copied.train()
    pd.testing.assert_frame_equal(copied.predictions()[FINAL], expected)


def test_without_the_extra_the_study_names_the_command_that_installs_it(lab, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda n: None if n == "transformers" else find(n)
    )
    error = lab("run", "experiment=peer_experts/quick", status=2).err
    assert "pip install 'withheld[experts]'" in error


def test_only_the_exact_value_in_the_exact_form_is_right():
    texts = ['{"answer": "Riga"}', '{"answer":"Riga"}', '{"answer": "riga"}', "Riga", '["answer"]']
    grades = right_answers(pd.Series(texts), pd.DataFrame({"value": ["Riga"] * 5}))
    assert grades.tolist() == [True, True, False, False, False]


def test_an_interval_is_wide_only_over_the_unit_that_varies():
    rows = pd.DataFrame([(n, w) for n in range(40) for w in range(16)], columns=["name", "wording"])
    right, plan = rows["wording"] < 8, Plan(draws=4000, level=0.9, bootstrap_seed=0)
    assert interval_over(right, rows, ("name",), plan) == (0.5, 0.5)
    for units in (("wording",), ("name", "wording")):
        assert interval_over(right, rows, units, plan) == (5 / 16, 11 / 16)  # of a binomial


def test_status_tells_the_stages_of_two_graphs_apart(lab):
    both = ("experiment=peer_experts/paper", "condition=preserved_interpreter,guided_interpreter")
    cells = [str(entry["cell"]) for entry in lab.json("status", *both)]
    assert len(set(cells)) == len(cells) == 12


@pytest.mark.parametrize("stage", ["parent", "expert"])
def test_no_edit_to_the_server_can_train_a_parent_or_an_expert_again(stage):
    stages = ("generate.generate", "train.train", "predict.predict", f"{stage}.fit")
    files = code_of(tuple(f"peer_experts.{name}" for name in stages)).files
    assert f"peer_experts/fitting/{stage}.py" in files
    assert not [file for file in files if "/serving/" in file or "/protocol/" in file]
