import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests import slurm_cluster
from tests.lab import COMMAND, tiny_experts, wait_for
from tests.slurm_cluster import slurm

SLURM = ("hydra/launcher=slurm", "hydra.launcher.gpus_per_node=0", "hydra.launcher.cpus_per_task=1")
HELD = "+hydra.launcher.additional_parameters.hold=true"
EVERY_CORE = ("--nodes=2", "--cpus-per-task=2")
LONG = ("seed=0", "trainer.max_steps=3000", "trainer.validate_every=1000")


@pytest.fixture(scope="module")
def cluster():
    if reason := slurm_cluster.why_not():
        pytest.skip(reason)
    with pytest.MonkeyPatch.context() as monkeypatch, slurm_cluster.cluster(monkeypatch):
        yield


def submit(toy, *arguments):
    return re.findall(r"Submitted Slurm job (\d+)", toy("run", *SLURM, *arguments).err)


def drain():
    wait_for(lambda: not slurm("squeue", "--noheader"))


def hurry(job):
    """Slurm holds a requeued job back for a while."""
    wait_for(lambda: slurm("squeue", "--noheader", f"--jobs={job}", "--format=%T") == "PENDING")
    slurm("scontrol", "update", f"JobId={job}", "StartTime=now")


def release(jobs):
    slurm("scontrol", "release", ",".join(jobs))


def logs(toy):
    return sorted(toy.root.glob("slurm/*/*_log.out"))


@pytest.mark.slow
def test_a_grid_in_two_phases_gives_the_local_results(cluster, toy):
    grid = ("forked=true", "seed=range(1,5)", "launch.pack_size=2")
    expected = toy.undisturbed(*grid)
    arrays = submit(toy, *grid)
    assert len(arrays) == 2
    assert submit(toy, *grid) == []  # they are queued already
    drain()
    assert toy.results(*grid) == expected
    assert "validation/narrow" in toy.json("report", *grid)["metrics"]


@pytest.mark.slow
def test_doctor_checks_a_compute_node(cluster, lab):
    outcome = lab("doctor", *SLURM)
    assert "Waiting for Slurm job" in outcome.err
    assert "ok       locks" in outcome.out


@pytest.mark.slow
def test_a_task_warned_of_its_time_limit_saves_requeues_and_resumes(cluster, toy):
    expected = toy.undisturbed(*LONG)
    toy.plant(0, 1000, "signal SIGUSR2 once")
    (job,) = submit(toy, *LONG)
    first = toy.reached(0, 1000)
    hurry(job)
    drain()
    assert [(step, pid == first) for *_, step, pid in toy.trace()] == [
        (1000, True),
        (2000, False),
        (3000, False),
    ]
    assert toy.results(*LONG) == expected


@pytest.mark.slow
def test_a_preempted_task_resumes(cluster, toy):
    expected = toy.undisturbed(*LONG)
    hold = toy.plant(0, 2000, "hold")
    (job,) = submit(toy, *LONG)
    first = toy.reached(0, 2000)
    slurm("sbatch", "--partition=urgent", *EVERY_CORE, "--output=/dev/null", "--wrap=true")
    wait_for(lambda: slurm("squeue", "--noheader", f"--jobs={job}", "--format=%T") != "RUNNING")
    hold.unlink()
    hurry(job)
    drain()
    assert [pid for *_, step, pid in toy.trace() if step == 1000] == [first]
    assert toy.trace()[-1][-1] != first
    assert toy.results(*LONG) == expected


@pytest.mark.slow
def test_editing_yaml_after_submitting_does_not_reach_a_queued_cell(cluster, toy):
    expected = toy.undisturbed("seed=0")
    (job,) = submit(toy, "seed=0", HELD)
    toy.edit("conf/experiment/toy/circle.yaml", "lr: 0.05", "lr: 0.5")
    slurm("scontrol", "release", job)
    drain()
    assert toy.states("seed=0") == ["pending"]
    assert toy.results("seed=0", "trainer.lr=0.05") == expected


@pytest.mark.slow
def test_editing_code_after_submitting_stops_a_queued_cell_and_says_so(cluster, toy):
    (job,) = submit(toy, "seed=0", HELD)
    toy.edit("toy_study/stages.py", "nn.GELU()", "nn.ReLU()")
    slurm("scontrol", "release", job)
    drain()
    assert not toy.trace()
    assert "The code changed after this cell was launched" in toy("status", "seed=0").out


@pytest.mark.slow
def test_slurms_refusal_is_passed_on(cluster, toy):
    assert "partition" in toy("run", *SLURM, "hydra.launcher.partition=nowhere", status=1).err


@pytest.mark.slow
def test_a_job_submitted_from_an_allocation_and_beside_a_common_package_runs(cluster, toy):
    (toy.folder / "common").mkdir()
    (toy.folder / "common/__init__.py").write_text("raise SystemExit('the wrong common')")
    # The allocation's step is bound to both cores, and the job that it submits gets only one.
    allocation = ["srun", "--cpus-per-task=2", "--mem-per-cpu=2G", "--cpu-bind=mask_cpu:0x3"]
    line = toy.line("run", *SLURM, "seed=0")
    subprocess.run([*allocation, COMMAND, *line], cwd=toy.folder, check=True)
    drain()
    assert toy.states("seed=0") == ["done"]


@pytest.mark.slow
def test_tasks_that_die_before_python_starts_fail_with_their_logs(cluster, toy, monkeypatch):
    grid = ("seed=range(9)", "hydra.launcher.setup=['echo no such module; exit 3']")
    arrays = submit(toy, *grid, HELD)
    assert len(arrays) == 3  # this cluster's arrays hold four tasks
    assert "9 cells are waiting in Slurm's queue" in toy("status", grid[0]).out
    release(arrays)
    drain()
    calls, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda c, **k: calls.append(c[0]) or run(c, **k))
    entries = toy.json("status", grid[0])
    assert calls.count("squeue") == 1
    assert {entry["state"] for entry in entries} == {"failed"}
    assert all(entry["cause"].endswith("died: no such module") for entry in entries)
    assert sorted(Path(entry["log"]) for entry in entries) == logs(toy)
    assert f"log: {logs(toy)[0]}" in toy("status", grid[0]).out

    monkeypatch.setenv("PATH", str(toy.folder))  # as on a machine that only shares the store
    assert "not on the PATH" in toy("status", grid[0]).err


@pytest.mark.slow
def test_a_task_that_is_cancelled_while_it_trains_is_interrupted(cluster, toy):
    toy.plant(0, 20, "signal SIGTERM")
    submit(toy, "seed=0")
    drain()
    assert toy.states("seed=0") == ["interrupted"]


@pytest.mark.slow
def test_a_pack_killed_for_memory_goes_on_in_halves(cluster, toy):
    grid = ("seed=0,1", "launch.pack_size=2")
    toy.plant(1, 40, "hog 1200")
    submit(toy, *grid, "launch.memory_gb=1")
    drain()
    healthy, greedy = toy.json("status", *grid)
    assert (healthy["state"], greedy["state"]) == ("done", "failed")
    assert "want of memory. Raise hydra.launcher.mem_gb" in greedy["cause"]


@pytest.mark.slow
def test_a_pack_whose_whole_job_was_killed_for_memory_is_submitted_in_halves(cluster, toy):
    grid = ("seed=range(4)", "launch.pack_size=4")
    report = "slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch."
    submit(toy, *grid, f"hydra.launcher.setup=['echo {report}; kill -9 $$']")
    drain()
    assert "retries its pack in halves" in toy("status", *grid).out
    assert "4 cells in 2 tasks" in toy("run", *SLURM, *grid, HELD).err
    slurm("scancel", "--user=root")
    drain()
    assert "cancelled before it started" in toy("status", *grid).out


@pytest.mark.slow
def test_the_children_of_a_failed_parent_never_start(cluster, toy):
    grid = ("forked=true", "seed=1,2")
    toy.plant(0, 20, "raise")
    release(submit(toy, *grid, HELD))
    drain()
    assert len(logs(toy)) == 1
    parent, *children = sorted(toy.json("status", *grid), key=lambda entry: entry["cell"]["seed"])
    assert "a planted fault" in parent["cause"]
    assert len(children) == 2
    for child in children:
        assert "descends from condition=base seed=0, which failed" in child["cause"]
        assert child["log"] == parent["log"]


@pytest.fixture
def sbatch(tmp_path, monkeypatch):
    """Stand-ins for Slurm's commands. Returns a reader of each call's script and environment."""
    folder = tmp_path / "bin"
    folder.mkdir()
    scripts = {
        "sbatch": f"""cd {shlex.quote(str(folder))}; n=$((100 + $(ls | grep -c call)))
            (cat "$1"; env) > call$n; echo Submitted batch job $n""",
        "scontrol": "echo 'MaxArraySize = 1001'; echo 'SchedulerParameters = max_array_tasks=3'",
        "squeue": "",
        "srun": "",
    }
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    return lambda: [call.read_text().splitlines() for call in sorted(folder.glob("call*"))]


def test_the_usual_options_reach_sbatch(toy, sbatch):
    options = ("partition=gpu", "account=1234", "timeout_min=90")
    line = ("hydra/launcher=slurm", *(f"hydra.launcher.{option}" for option in options))
    toy("run", *line, "forked=true", "+hydra.launcher.additional_parameters.dependency=afterok:7")
    wanted = "partition=gpu account=1234 time=90 gpus-per-node=1 mem=8G"
    wanted += " dependency=afterany:100,afterok:7"
    assert {f"#SBATCH --{option}" for option in wanted.split()} <= {*sbatch()[1]}


def test_arrays_that_are_split_share_the_limit_on_running_tasks(toy, sbatch):
    toy("run", *SLURM, "seed=range(6)", "hydra.launcher.array_parallelism=4")
    assert ["#SBATCH --array=0-2%2" in call for call in sbatch()] == [True, True]


def test_sbatch_sees_the_sites_variables_but_not_the_allocations(toy, sbatch, monkeypatch):
    kept = {"SLURM_CONF": "/site/slurm.conf", "SBATCH_ACCOUNT": "lab"}
    hidden = {"SLURM_JOB_ID": "5", "SLURM_NTASKS": "4", "SBATCH_PARTITION": "debug"}
    for name, value in (kept | hidden).items():
        monkeypatch.setenv(name, value)
    toy("run", *SLURM, "hydra.launcher.partition=gpu")
    assert {line.partition("=")[0] for line in sbatch()[0]} & {*kept, *hidden} == {*kept}
    assert (kept | hidden).items() <= os.environ.items()


def test_memory_given_for_each_cpu_replaces_the_studys(toy, sbatch):
    toy("run", *SLURM, "+hydra.launcher.additional_parameters.mem_per_cpu=2G")
    assert [line for line in sbatch()[0] if "--mem" in line] == ["#SBATCH --mem-per-cpu=2G"]


@pytest.mark.slow
def test_peer_experts_is_given_its_models_and_its_memory(lab, sbatch, llama, monkeypatch):
    fetched = []
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download",
        lambda name, **_: fetched.append((name, len(sbatch()))) or llama,
    )
    lab("run", "experiment=peer_experts/quick", *tiny_experts("lab/model"), *SLURM)
    assert set(fetched) == {("lab/model", 0)}  # before anything is queued
    assert len(sbatch()) == 7
    assert all({"#SBATCH --mem=16G", "export HF_HUB_OFFLINE=1"} <= {*call} for call in sbatch())


def test_without_slurm_the_launcher_says_what_is_missing(toy, monkeypatch):
    monkeypatch.setenv("PATH", str(toy.folder))
    assert "sbatch" in toy("run", *SLURM, status=2).err
