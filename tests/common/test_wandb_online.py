"""W&B's real client against a stand-in server on loopback."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import wandb

from common.files import digest
from common.tracking import deadline
from common.tracking.outbox import Outbox
from common.tracking.session import start_run
from tests.lab import COMMAND, IN_PROCESS, finish, wait_for
from tests.wandb_server import WandbServer

pytestmark = pytest.mark.slow
WANDB, OFFLINE = "logger=wandb", "logger.mode=offline"
STEPS = [20, 40, 50]


@pytest.fixture
def server(monkeypatch, tmp_path):
    server = WandbServer()
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    for name in ("WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("WANDB_X_FILE_STREAM_TRANSMIT_INTERVAL", "0.1")
    yield server
    if Outbox.current:
        Outbox.current.close(lambda: True)
    wandb.teardown()
    server.close()
    assert not server.requests_for_other_hosts


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each wait for the sender in this process."""
    seconds, close = [], Outbox.close

    def timed_close(outbox, is_overdue):
        started = time.monotonic()
        close(outbox, is_overdue)
        seconds.append(time.monotonic() - started)

    monkeypatch.setattr(Outbox, "close", timed_close)
    return seconds


def always(*_):
    return True


def never(*_):
    return False


def is_stream(path, _body):
    return path.endswith("file_stream")


def wandb_sync(lab):
    folders = map(str, lab.root.glob("wandb/offline-run-*"))
    subprocess.run([sys.executable, "-m", "wandb", "sync", *folders], check=True, timeout=120)


def log_from_the_module(toy):
    hook = (
        "    def on_train_batch_end(self, *_):\n        self.logger.experiment.log({'mine': 1})\n\n"
    )
    toy.edit("toy_study/stages.py", "    def forward(", f"{hook}    def forward(")


def assert_all_arrived_once(server, cells=2):
    assert [(run.steps, run.exit_code) for run in server.of_kind("cell")] == [(STEPS, 0)] * cells
    assert [len(run.history) for run in server.of_kind("report")] == [1]


def assert_nothing_is_left_to_send(server, lab, *arguments):
    server.requests.clear()
    assert "warning" not in lab("report", WANDB, *arguments).err
    assert not server.requests


def test_workers_send_each_cell_once_and_the_command_sends_the_report(toy, server):
    grid = (WANDB, "condition=narrow,wide", "data.seed=1", "launch.pack_size=2")
    outcome = finish(toy.start(*grid))
    assert (outcome.status, "warning" in outcome.err) == (0, False), outcome.err
    assert_all_arrived_once(server, cells=4)
    cells = {(run.config["condition"], run.config["seed"]): run for run in server.of_kind("cell")}
    for entry in toy.json("status", *grid):
        run = cells[tuple(entry["cell"].values())]
        local = pd.read_parquet(Path(entry["dir"], "history.parquet"))
        sent = pd.DataFrame(run.history)[local.columns]
        pd.testing.assert_frame_equal(sent, local, check_dtype=False)
        assert (run.group, run.summary["selected_step"] in STEPS) == ("toy/circle", True)
    (report,) = server.of_kind("report")
    assert {"test/accuracy", "table/main", "figure/bar"} <= report.history[0].keys()
    assert any(name.endswith(".png") for name in report.files)
    assert_nothing_is_left_to_send(server, toy, *grid[1:])


def test_curves_arrive_while_a_cell_trains_and_a_kill_repeats_no_row(toy, server):
    fault = toy.plant(0, 50, "hold")
    process = toy.start(IN_PROCESS, WANDB, "seed=0")
    wait_for(lambda: [run for run in server.of_kind("cell") if run.steps])
    os.killpg(process.pid, signal.SIGKILL)
    wait_for(lambda: server.of_kind("cell")[0].exit_code == 1)
    fault.unlink()
    toy.train(WANDB, "seed=0")
    assert_all_arrived_once(server, cells=1)


def test_a_silent_server_costs_a_sweep_one_deadline_in_all(toy, server, waits):
    server.ignores = is_stream  # it starts runs, and then falls silent
    grid = ("dropout=0.1,0.2", "data.seed=1", "launch.pack_size=1")
    outcome = toy("run", IN_PROCESS, WANDB, "logger.deadline_s=3", *grid)
    assert "logger.deadline_s=3 ran out" in outcome.err
    assert outcome.err.count("warning") == 1
    assert len(waits) == 1
    assert 3 <= waits[0] < 6
    server.ignores = never
    toy("report", WANDB, *grid)
    assert [run.steps for run in server.of_kind("cell")] == [STEPS] * 4


def test_workers_wait_for_no_silent_server_and_leave_no_process_behind(toy, server):
    def processes():
        listing = subprocess.run(["ps", "axeww"], capture_output=True, text=True, check=True)
        return [
            line for line in listing.stdout.splitlines() if marker in line and "ps a" not in line
        ]

    server.ignores, marker = always, f"WANDB_BASE_URL={server.url}"
    log_from_the_module(toy)
    workers = "hydra.launcher.devices=[cpu:0,cpu:1]"
    process = toy.start(WANDB, "logger.deadline_s=3", workers, "launch.pack_size=1")
    outcome = finish(process)
    assert (outcome.status, toy.states()) == (0, ["done", "done"])
    assert "has not confirmed 5 runs" in outcome.err
    wait_for(lambda: not processes(), seconds=30)


def test_a_slow_server_cannot_stretch_a_run_but_a_report_waits_while_runs_arrive(monkeypatch):
    class SlowOutbox:
        deadline, arrived, now = 10, 0, 0

        def close(self, is_overdue):
            while self.arrived < 100 and not is_overdue():
                self.arrived, self.now = self.arrived + 1, self.now + 4

    for while_runs_arrive, arrived in ((False, 3), (True, 100)):
        with monkeypatch.context() as patch:
            patch.setattr(Outbox, "current", outbox := SlowOutbox())
            patch.setattr(time, "monotonic", lambda: Outbox.current.now)
            deadline.wait_at_end_of_command(while_runs_arrive)
        assert outbox.arrived == arrived


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [(lambda *_: 401, "401"), (lambda *request: is_stream(*request) and 400, "did not take")],
    ids=["key", "rows"],
)
def test_what_the_server_refuses_does_not_count_as_sent(toy, server, refusal, cause):
    server.refuses = refusal
    (warning,) = [line for line in toy("run", IN_PROCESS, WANDB).err.splitlines() if "W&B" in line]
    assert cause in warning
    server.refuses = never
    toy("report", WANDB)
    assert_all_arrived_once(server)


def test_without_a_login_the_warning_says_so(toy, server, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY")
    monkeypatch.setenv("NETRC", str(toy.folder / "netrc"))
    assert "wandb login" in toy("run", IN_PROCESS, WANDB).err
    assert not server.runs


@pytest.mark.parametrize("first", ["report", "sync"])
def test_offline_runs_arrive_once_by_either_way_and_under_an_added_entity(toy, server, first):
    toy.plant(0, 40, "raise once")
    toy("run", IN_PROCESS, WANDB, OFFLINE, "launch.pack_size=1", status=1)
    toy.train(WANDB, OFFLINE)
    assert not server.requests
    ways = {
        "report": lambda: toy("report", WANDB, "logger.entity=me"),
        "sync": lambda: wandb_sync(toy),
    }
    for way in (ways.pop(first), *ways.values()):
        way()
        assert_all_arrived_once(server)
    assert_nothing_is_left_to_send(server, toy, "logger.entity=me")


def test_another_entity_gets_the_same_ids(toy, server):
    toy.train(WANDB)
    toy("report", WANDB, "logger.entity=team")
    ids = [{run.id for run in server.runs.values() if run.entity == e} for e in ("me", "team")]
    assert ids[0] == ids[1]
    assert len(ids[0]) == 3


def test_a_killed_offline_segment_leaves_nothing_that_breaks_the_sync(toy, server):
    fault = toy.plant(0, 40, "hold")
    process = toy.start(IN_PROCESS, WANDB, OFFLINE)
    toy.reached(0, 40)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    fault.unlink()
    toy.train(WANDB, OFFLINE)
    wandb_sync(toy)
    assert_all_arrived_once(server)


def as_an_earlier_release(toy, entity, offline):
    """Log seed 0 and leave its receipt. Seed 1 was killed, and has only a stub. Return the ids."""
    toy.train()
    ids = [digest([entity, "withheld", "toy/circle", m["token"]])[:16] for m in toy.manifests()]
    description = {"project": "withheld", "entity": entity, "job_type": "cell"}
    with start_run(ids[0], description, toy.root, offline) as run:
        for step in STEPS:
            run.log({"step": step}, step=step, commit=True)
    (toy.root / "wandb/sent").mkdir()
    (toy.root / "wandb/sent" / ids[0]).touch()
    for identifier in (*ids, "f" * 16):
        stub = toy.root / f"wandb/offline-run-20200101_000000-{identifier}/run-{identifier}.wandb"
        stub.parent.mkdir()
        stub.write_bytes(b":W&B\xe1\xbe\x00")
    return set(ids)


@pytest.mark.parametrize("entity", [None, "me"])
def test_an_earlier_releases_offline_receipt_does_not_count_as_sent(toy, server, entity):
    ids = as_an_earlier_release(toy, entity, offline=True)
    toy("report", WANDB, "logger.entity=me")
    wandb_sync(toy)
    assert_all_arrived_once(server)
    assert {run.id for run in server.of_kind("cell")} == ids


def test_an_offline_report_clears_an_earlier_releases_stubs_from_the_sync(toy, server):
    as_an_earlier_release(toy, None, offline=True)
    toy("report", WANDB, OFFLINE)
    wandb_sync(toy)
    assert_all_arrived_once(server)


def test_an_earlier_releases_online_receipt_still_counts(toy, server):
    as_an_earlier_release(toy, "me", offline=False)
    server.runs.clear()  # as if its owner had deleted it
    toy("report", WANDB, "logger.entity=me")
    assert [run.config["seed"] for run in server.of_kind("cell")] == [1]


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_what_a_module_logs_itself_arrives_once_and_displaces_no_row(toy, server, mode):
    log_from_the_module(toy)
    toy.train(WANDB, f"logger.mode={mode}", "seed=0")
    toy("report", WANDB, "seed=0")
    assert_all_arrived_once(server, cells=1)
    assert [len(run.history) for run in server.of_kind("module")] == [50]
    assert_nothing_is_left_to_send(server, toy, "seed=0")


def test_a_pack_needs_no_open_file_for_each_cell_beyond_its_claim(toy, server):
    """The limit is hard, so that neither Python nor W&B's service can raise it."""
    cells, limit = int(os.environ.get("PACK", 512)), 1024
    grid = (
        f"seed=range({cells})",
        f"launch.pack_size={cells}",
        "data.seed=1",
        "trainer.max_steps=6",
    )
    command = [COMMAND, *toy.line("run", IN_PROCESS, WANDB, "logger.deadline_s=900", *grid)]
    outcome = subprocess.run(
        ["prlimit", f"--nofile={limit}", *command], capture_output=True, text=True
    )
    assert (outcome.returncode, "warning" in outcome.stderr) == (0, False), outcome.stderr
    assert [(run.steps, run.exit_code) for run in server.of_kind("cell")] == [([6], 0)] * cells
    assert {len(manifest["pack"]) for manifest in toy.manifests(*grid)} == {cells}
