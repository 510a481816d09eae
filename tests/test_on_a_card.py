"""Whole runs on a GPU, for `make gpu-check`. Under its `--on-cpu`, the CPU stands in for one."""

import json
import signal

import pytest

from common.training.member import Member
from peer_experts import cli
from tests.devices import ON_CPU
from tests.lab import IN_PROCESS, TINY_OPM, TINY_OWNER_FIELD, Lab, tiny_experts

pytestmark = [pytest.mark.gpu(or_stand_in=True), pytest.mark.slow]

ONE_WORKER = f"hydra.launcher.devices=[{'cpu:0' if ON_CPU else 0}]"
PACKS_OF_TWO = ("seed=0,1", "launch.pack_size=2")
OPM = ("experiment=opm/quick", *TINY_OPM, *PACKS_OF_TWO)
GRIDS = {
    "opm": OPM,
    "transfer_placebo": ("experiment=transfer_placebo/paper", "trainer.max_steps=2", *PACKS_OF_TWO),
    "owner_field": ("experiment=owner_field/paper", *TINY_OWNER_FIELD, "coverage=8", "seed=0"),
    "peer_experts": ("experiment=peer_experts/quick", "graph.probed=[parent/once]"),
}


@pytest.mark.parametrize("study", GRIDS)
def test_a_tiny_grid_runs(lab, request, record_property, study):
    line = [*GRIDS[study], "data.seed=1"]
    if study == "peer_experts":  # in the precision that it has by default
        tiny = tiny_experts(request.getfixturevalue("llama"))
        line += [override for override in tiny if "precision" not in override]
    report, manifests = lab.json("run", ONE_WORKER, *line), lab.manifests(*line)
    remarks = {text for m in manifests for text in (m["not_packed"], *m["remarks"]) if text}
    record_property("provenance", json.dumps(report["provenance"]))
    record_property("remarks", json.dumps(sorted(remarks)))
    assert {manifest["device"] == "cpu" for manifest in manifests} == {ON_CPU}
    assert not any("deterministic" in remark for remark in remarks)


def terminate_once_at(monkeypatch, step):
    record, pending = Member.record, [step]

    def record_and_terminate(member, row):
        record(member, row)
        if row["step"] in pending:
            pending.clear()
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(Member, "record", record_and_terminate)


def test_a_pack_resumes_bit_for_bit_in_another_process(lab, monkeypatch):
    line = (*OPM, "condition=opm_shared", "data.seed=1", "model.dropout=0.1")
    line += ("trainer.max_steps=12", "trainer.validate_every=4")
    undisturbed = Lab(lab.folder / "undisturbed")
    undisturbed.train(*line)
    terminate_once_at(monkeypatch, 4)
    lab("run", IN_PROCESS, *line, status=143)
    lab("run", ONE_WORKER, *line)
    assert "resuming from step 4" in (lab.folders(*line)[0] / "log.txt").read_text()
    assert lab.results(*line) == undisturbed.results(*line)


def test_an_expert_resumes_bit_for_bit(tmp_path, llama, monkeypatch):
    table = tmp_path / "crew.csv"
    table.write_text("name,city,job\nAda Okoye,Riga,cook\nBo Lind,Oslo,pilot\n")

    def teach(root):
        models = (f"--interpreter={llama}", f"--parent={llama}")
        return cli.main(["teach", str(table), *models, "--updates=8", f"--root={tmp_path / root}"])

    assert teach("undisturbed") == 0
    terminate_once_at(monkeypatch, 4)
    assert [teach("resumed"), teach("resumed")] == [143, 0]
    one, other = (path.read_bytes() for path in tmp_path.glob("*/taught/crew/owner3.safetensors"))
    assert one == other
