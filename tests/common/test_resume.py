import os
import signal

import pytest

from tests.lab import IN_PROCESS, finish, wait_for

PACKED = ("seed=0,1", "launch.pack_size=2")


def is_gone(group):
    try:
        os.killpg(group, 0)
    except ProcessLookupError:
        return True
    return False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "fault", "status", "resumes_at"),
    [
        (40, "signal SIGKILL", -9, 20),
        (40, "signal SIGTERM", 143, 40),
        (40, "signal SIGINT", 130, 20),
        (20, "write 1 kill", -9, 0),  # one member has its first checkpoint, the other half of it
        (40, "write 1 kill", -9, 20),
        (50, "write 3 kill", -9, 50),  # while storing the first member's results
        (50, "write 7 kill", -9, 50),  # and the second's, the first being done
    ],
)
def test_a_killed_run_resumes_to_the_same_bits(toy, step, fault, status, resumes_at):
    expected = toy.undisturbed(*PACKED)
    toy.plant(1, step, f"{fault} once")
    assert finish(toy.start(IN_PROCESS, *PACKED)).status == status
    assert toy.states()[1] == "interrupted"
    before = len(toy.trace())
    toy.train()  # the pack forms again without being asked to
    assert toy.results() == expected
    assert {at for *_, at, _ in toy.trace()[before:]} == {s for s in (20, 40, 50) if s > resumes_at}
    assert not [*toy.root.rglob("*.partial"), *toy.root.rglob("resume-*")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "to_group", "status"),
    [(signal.SIGINT, True, 130), (signal.SIGTERM, False, 143), (signal.SIGKILL, False, -9)],
)
def test_stopping_the_launcher_saves_its_workers_step_and_leaves_no_process(
    toy, number, to_group, status
):
    long = ("seed=0", "trainer.max_steps=3000", "trainer.validate_every=1000")
    launcher = toy.start(*long)
    toy.reached(0, 1000)
    (os.killpg if to_group else os.kill)(launcher.pid, number)
    outcome = finish(launcher)
    assert outcome.status == status
    assert "Traceback" not in outcome.err
    wait_for(lambda: is_gone(launcher.pid))
    assert toy.states(*long) == ["interrupted"]
    toy.train(*long)
    assert [step for *_, step, _ in toy.trace()] == [1000, 2000, 3000]
    assert toy.results(*long) == toy.undisturbed(*long)


@pytest.mark.slow
def test_a_full_disk_is_named_and_damages_nothing(toy):
    expected = toy.undisturbed(*PACKED)
    toy.plant(1, 40, "write 1 full once")
    outcome = finish(toy.start(*PACKED))
    assert outcome.status == 1
    assert "The disk is full" in outcome.err
    assert "Traceback" not in outcome.err
    toy.train()
    assert toy.results() == expected


def test_a_corrupt_checkpoint_is_named_and_never_loaded(toy):
    toy.plant(0, 40, "raise once")
    toy("run", IN_PROCESS, "seed=0", status=1)
    (checkpoint,) = toy.root.rglob("resume-*")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-1] + b"?")
    assert f"{checkpoint} is corrupt" in toy("run", IN_PROCESS, "seed=0", status=1).err


@pytest.mark.slow
def test_a_pack_whose_worker_is_killed_once_resumes_whole(toy):
    expected = toy.undisturbed(*PACKED)
    toy.plant(1, 40, "signal SIGKILL once")
    assert finish(toy.start(*PACKED)).status == 0
    assert toy.results() == expected
    assert [len(manifest["pack"]) for manifest in toy.manifests()] == [2, 2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "status", "resumes_at"),
    [("signal SIGKILL", -9, 20), ("signal SIGTERM", 143, 40), ("write 0 kill", -9, 20)],
)
def test_a_shuffling_loader_with_torchs_dropout_and_a_schedule_resumes_after_a_real_kill(
    toy, fault, status, resumes_at
):
    toy.edit("toy_study/stages.py", "Dropout(dropout)", "nn.Dropout(dropout)")
    toy.edit(
        "toy_study/stages.py",
        'Fit(model, tensors(data.read("train")), sampler, [',
        "Fit.from_loaders(model, torch.utils.data.DataLoader(torch.utils.data.StackDataset("
        '**tensors(data.read("train"))), 32, shuffle=True), callbacks=[',
    )
    expected = toy.undisturbed("seed=0")
    toy.plant(0, 40, f"{fault} once")
    assert finish(toy.start(IN_PROCESS, "seed=0")).status == status
    toy.train("seed=0")
    assert toy.results("seed=0") == expected
    assert f"resuming from step {resumes_at} " in (toy.folders()[0] / "log.txt").read_text()
