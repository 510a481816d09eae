import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import safetensors
import torch

from common.errors import WithheldError
from peer_experts.data.conversations import conversation_rows
from peer_experts.llama.layers import layer_of
from peer_experts.owners import Owners
from peer_experts.serving import owner
from peer_experts.serving.answering import Answerer
from peer_experts.serving.graph import StoredGraph, write_graph
from peer_experts.serving.placement import PEER_LOST, Placement
from peer_experts.serving.shard import Route, Unsharded
from tests.lab import wait_for
from tests.peer_experts.conftest import GENERAL, QUESTIONS, random_weights, recipe_of

APART = [f"cpu:{rank}" for rank in range(4)]  # stand-ins for four devices
MANY = [f"Question {number}?" for number in range(200)]  # four batches
GPUS = pytest.param(
    [f"cuda:{rank}" for rank in range(4)],
    marks=pytest.mark.skipif(torch.cuda.device_count() < 4, reason="needs four GPUs"),
)


@pytest.fixture(scope="module")
def unsharded(weights, directory):
    return Answerer(weights.unsharded("cpu"), weights.chats, directory)


@pytest.mark.slow
@pytest.mark.parametrize("devices", [APART, GPUS])
def test_four_owners_give_the_unsharded_models_tokens_with_batches_in_flight(
    graph, unsharded, devices
):
    with Owners(graph, devices) as owners:
        assert owners.answer(QUESTIONS + GENERAL) == unsharded.answer(QUESTIONS + GENERAL)
        assert owners.call("reply", Route.EXPERT, MANY, 3) == unsharded.reply(Route.EXPERT, MANY, 3)
        assert all(usage.sent > 0 for usage in owners.call("usage"))


def test_an_owner_without_bf16_serves_a_bf16_graph_in_fp32(llama, directory, tmp_path, monkeypatch):
    write_graph(tmp_path, random_weights(llama, llama, torch.bfloat16, True), directory, {})
    monkeypatch.setattr(owner, "Links", lambda *_: SimpleNamespace())
    monkeypatch.setattr(owner, "has_native_bf16", lambda _: False)
    for fallback, dtype in ((False, torch.bfloat16), (True, torch.float32)):
        relay = owner.start_owner(tmp_path, Placement(1, "", "cpu", 1, False, 1, fallback))
        assert {p.dtype for p in relay.shard.layers["parent"].parameters()} == {dtype}
    # The other owners' devices may have bf16, and send their states in it.
    shards = [StoredGraph(tmp_path).shard(rank, "cpu") for rank in range(3)]
    whole = SimpleNamespace(
        embed_and_advance=lambda step, tokens: shards[2].advance(
            step, relay.shard.advance(step, shards[0].embed_and_advance(step, tokens))
        ),
        logits=shards[0].logits,
    )
    answerer = Answerer(Unsharded(whole), *StoredGraph(tmp_path).chats_and_directory())
    assert answerer.reply(Route.PARENT, GENERAL, 2)[0].tokens


@pytest.mark.slow
def test_in_bf16_owners_give_the_unsharded_losses_bit_for_bit(llama, directory, tmp_path):
    weights = random_weights(llama, llama, torch.bfloat16, one_base=True)
    write_graph(tmp_path, weights, directory, {})
    rows = conversation_rows(recipe_of("paper").practice, "retained", 20)
    whole = Answerer(weights.unsharded("cpu"), weights.chats, directory)
    with Owners(tmp_path) as owners:
        assert owners.call("losses", rows) == whole.losses(rows)
        assert owners.answer(QUESTIONS) == whole.answer(QUESTIONS)


def test_no_shard_holds_a_whole_model_and_together_they_hold_each_weight_once(graph, weights):
    shards = [safetensors.safe_open(graph / f"owner{n}.safetensors", "pt").keys() for n in range(4)]
    assert sorted(key for shard in shards for key in shard) == sorted(weights.tensors)
    for shard in shards:
        for role, config in weights.configs.items():
            layers = {layer_of(key.split("/")[1]) for key in shard if key.startswith(role)}
            assert len(layers - {None}) <= config.num_hidden_layers / 2


@pytest.mark.slow
def test_owners_listen_on_loopback_alone(graph):
    with Owners(graph) as owners:
        sockets = {
            os.readlink(path)
            for process in owners.processes
            for path in Path(f"/proc/{process.pid}/fd").iterdir()
        }
        rows = [
            line.split()
            for table in Path("/proc/net").glob("tcp*")
            for line in table.read_text().splitlines()[1:]
        ]
    addresses = {row[1].split(":")[0] for row in rows if f"socket:[{row[9]}]" in sockets}
    assert addresses
    assert addresses <= {"0100007F", "0" * 24 + "01000000"}


@pytest.mark.slow
@pytest.mark.parametrize("how", ["cleanly", "killed", "killed while answering"])
def test_the_parent_answers_after_the_expert_has_exited(graph, unsharded, how):
    with Owners(graph, APART) as owners:
        expert = owners.processes[3]
        if how == "cleanly":
            assert owners.stop_expert() == 0
        elif how == "killed":
            expert.kill()
        else:
            os.kill(expert.pid, signal.SIGSTOP)
            threading.Timer(0.5, expert.kill).start()
        with pytest.raises(WithheldError, match="expert's owner has exited"):
            owners.call("reply", Route.EXPERT, MANY, 2)
        with pytest.raises(WithheldError, match="expert's owner has exited"):
            owners.answer(QUESTIONS[:1])
        assert owners.call("answer", GENERAL, 8) == unsharded.answer(GENERAL, 8)


@pytest.mark.slow
@pytest.mark.parametrize("lost", [0, 1, 2])
def test_losing_an_owner_of_the_parent_ends_the_others(graph, lost):
    with Owners(graph) as owners:
        owners.processes[lost].kill()
        wait_for(lambda: all(process.exitcode is not None for process in owners.processes), 20)
        assert [process.exitcode for process in owners.processes].count(PEER_LOST) == 3
        with pytest.raises(WithheldError, match=f"Owner {lost} was lost .killed by SIGKILL"):
            owners.answer(GENERAL)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["owner2.safetensors", "directory.json", "parent/tokenizer.json"])
def test_a_changed_file_is_named_and_nothing_runs(graph, tmp_path, name):
    path = shutil.copytree(graph, tmp_path / "graph") / name
    path.chmod(0o644)
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(WithheldError, match=f"{name} is corrupt"), Owners(tmp_path / "graph"):
        pass


@pytest.mark.slow
def test_under_torchrun_each_owner_needs_only_its_own_shard(graph, unsharded, tmp_path):
    for rank in range(4):
        others = [f"owner{other}.*" for other in range(4) if other != rank]
        shutil.copytree(graph, tmp_path / str(rank), ignore=shutil.ignore_patterns(*others))
    tools = Path(sys.executable).parent
    script = '"$0" ask --json --graph "$RANK" "$1"'
    command = ["bash", "-c", script, tools / "peer-experts", QUESTIONS[0]]
    options = ["--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=4", "--no-python"]
    output = subprocess.check_output(
        [tools / "torchrun", *options, *command],
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        timeout=180,
    )
    assert json.loads(output)[0]["text"] == unsharded.answer(QUESTIONS[:1])[0].text


@pytest.mark.slow
@pytest.mark.parametrize("before", [None, ""])
def test_starting_owners_leaves_the_environment_as_it_was(graph, monkeypatch, before):
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)
    if before is not None:
        monkeypatch.setenv("PYTHONSAFEPATH", before)
    with Owners(graph):
        assert os.environ.get("PYTHONSAFEPATH") == before


def test_the_process_that_starts_the_owners_imports_no_torch():
    program = "import sys, peer_experts.cli, peer_experts.owners; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
