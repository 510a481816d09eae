import re
import shutil

import pytest

from common.launch.slurm import SlurmLauncher
from tests import slurm_cluster
from tests.lab import wait_for
from tests.slurm_cluster import slurm

SLURM = ("hydra/launcher=slurm", "hydra.launcher.gpus_per_node=0", "hydra.launcher.cpus_per_task=1")
HELD = "+hydra.launcher.additional_parameters.hold=true"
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


def test_a_grid_in_two_phases_gives_the_local_results(cluster, toy):
    grid = ("forked=true", "seed=range(1,5)", "launch.pack_size=2")
    expected = toy.undisturbed(*grid)
    arrays = submit(toy, *grid)
    assert len(arrays) == 2
    assert submit(toy, *grid) == []  # they are queued already
    drain()
    assert toy.results(*grid) == expected
    assert "validation/narrow" in toy.json("report", *grid)["metrics"]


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


def test_a_preempted_task_resumes(cluster, toy):
    expected = toy.undisturbed(*LONG)
    hold = toy.plant(0, 2000, "hold")
    (job,) = submit(toy, *LONG)
    first = toy.reached(0, 2000)
    slurm("sbatch", "--partition=urgent", "--cpus-per-task=4", "--output=/dev/null", "--wrap=true")
    wait_for(lambda: slurm("squeue", "--noheader", f"--jobs={job}", "--format=%T") != "RUNNING")
    hold.unlink()
    hurry(job)
    drain()
    assert [pid for *_, step, pid in toy.trace() if step == 1000] == [first]
    assert toy.trace()[-1][-1] != first
    assert toy.results(*LONG) == expected


def test_editing_yaml_after_submitting_does_not_reach_a_queued_cell(cluster, toy):
    expected = toy.undisturbed("seed=0")
    (job,) = submit(toy, "seed=0", HELD)
    toy.edit("conf/experiment/toy/circle.yaml", "lr: 0.05", "lr: 0.5")
    slurm("scontrol", "release", job)
    drain()
    assert toy.states("seed=0") == ["pending"]
    assert toy.results("seed=0", "trainer.lr=0.05") == expected


def test_editing_code_after_submitting_stops_a_queued_cell_and_says_so(cluster, toy):
    (job,) = submit(toy, "seed=0", HELD)
    toy.edit("toy_study/stages.py", "nn.GELU()", "nn.ReLU()")
    slurm("scontrol", "release", job)
    drain()
    assert not toy.trace()
    assert "The code changed after this cell was launched" in toy("status", "seed=0").out


def test_slurms_refusal_is_passed_on(cluster, toy):
    assert "partition" in toy("run", *SLURM, "hydra.launcher.partition=nowhere", status=1).err


def test_the_usual_options_reach_sbatch(toy, monkeypatch):
    seen = {}
    monkeypatch.setattr(shutil, "which", lambda program: program == "sbatch" or None)
    monkeypatch.setattr(
        SlurmLauncher, "submit", lambda self, *_: seen.update(self._parameters("a/b", ["7"])) or "1"
    )
    options = ("partition=gpu", "account=1234", "timeout_min=90")
    toy("run", "hydra/launcher=slurm", *(f"hydra.launcher.{option}" for option in options))
    wanted = {
        "partition": "gpu",
        "account": "1234",
        "time": 90,
        "gpus_per_node": 1,
        "dependency": "afterany:7",
    }
    assert wanted.items() <= seen.items()


def test_without_slurm_the_launcher_says_what_is_missing(toy, monkeypatch):
    monkeypatch.setenv("PATH", str(toy.folder))
    assert "sbatch" in toy("run", *SLURM, status=2).err
