"""The checks before work, and `withheld doctor`, on stand-in cards and file systems."""

import errno
import fcntl
import json
import resource
import subprocess
import sys

import pytest
import torch

from common.errors import DeviceFault
from common.launch import diagnosis
from common.launch.devices import Slot
from common.launch.node import NodeLauncher
from common.launch.retirement import WorkingSlots
from common.training.bf16 import has_native_bf16
from common.training.process import prepare_process
from tests.devices import NEEDS_GPU
from tests.lab import COMMAND, IN_PROCESS
from tests.stand_in_cards import cards

SIX_JOBS = ("seed=range(6)", "launch.pack_size=1", "trainer.max_steps=2")
NODE = pytest.param("hydra/launcher=node", marks=pytest.mark.slow)
JOBLIB = pytest.param("hydra/launcher=joblib", marks=pytest.mark.slow)


@pytest.fixture(autouse=True)
def _cpu_settings_afterwards():
    yield
    prepare_process(1, torch.device("cpu"))


def messages(outcome, kind):
    return [line for line in outcome.err.splitlines() if line.startswith(f"{kind}: ")]


@pytest.mark.parametrize("launcher", [IN_PROCESS, NODE, JOBLIB])
def test_a_driver_that_is_too_old_gives_one_message_before_any_work(toy, monkeypatch, launcher):
    cards.use(monkeypatch, "old-driver", "old-driver")
    outcome = toy("run", launcher, status=1)
    _announcement, error = outcome.err.splitlines()
    assert error.startswith("error: cuda:0, cuda:1 on ")
    assert "Update the driver" in error
    assert "+cu126 --index-url" in error
    assert toy.states() == ["pending"] * 2
    assert not (toy.root / "data").exists()


@pytest.mark.parametrize("launcher", [IN_PROCESS, NODE])
def test_an_unsupported_card_gives_one_message_and_fails_no_cell(toy, monkeypatch, launcher):
    cards.use(monkeypatch, "old-card")
    _announcement, error = toy("run", launcher, status=1).err.splitlines()
    assert "no kernels for the Tesla V100 (compute capability 7.0)" in error
    assert "+cu126" in error
    assert toy.states() == ["pending"] * 2


@pytest.mark.parametrize("launcher", [IN_PROCESS, NODE])
def test_the_cells_of_faulty_cards_go_to_the_one_that_works(toy, monkeypatch, launcher):
    cards.use(monkeypatch, "broken", "failing", "good")
    warnings = messages(toy("run", launcher, *SIX_JOBS), "warning")
    assert toy.states(*SIX_JOBS) == ["done"] * 6
    assert sum("cuda:0 on" in line and "ECC error" in line for line in warnings) == 1
    if launcher == IN_PROCESS:  # how many jobs a worker gets depends on how soon it starts
        assert sum("cuda:1 on" in line and "out of memory" in line for line in warnings) == 1


def test_a_cells_own_fault_retires_no_card(toy, monkeypatch):
    cards.use(monkeypatch, "good", "good", "good")
    for seed in (1, 2, 3):
        toy.plant(seed, 2, "raise")
    outcome = toy("run", IN_PROCESS, *SIX_JOBS, status=1)
    assert not messages(outcome, "warning")
    assert toy.states(*SIX_JOBS) == ["done", *["failed"] * 3, "done", "done"]
    assert max(sum(seed == tried for _, tried, *_ in toy.trace()) for seed in range(6)) == 2


def test_a_card_is_retired_only_for_jobs_that_finish_elsewhere(monkeypatch, capsys):
    cards.use(monkeypatch, "good", "good")
    first, second = Slot("cuda:0"), Slot("cuda:1")
    working = WorkingSlots([first, second, Slot("cuda:0", 1)])
    for job in "abc":
        working.failed(job, first, "out of memory")
    assert [working.allows("a", slot) for slot in working.slots] == [False, True, False]
    working.finished("a", second)
    assert first in working.slots
    working.finished("b", second)
    assert working.slots == [second]
    assert "cuda:0 on" in capsys.readouterr().err
    working.failed("c", second, "a bug")
    assert not working.can_place("c")
    with pytest.raises(DeviceFault, match=r"cuda:1 on .* cannot be used"):
        working.retire([second], "It fell off the bus.")


def test_a_slot_is_leased_by_its_cards_uuid(tmp_path, monkeypatch):
    def lease(number, uuids, visible):
        monkeypatch.setenv("STAND_IN_UUIDS", uuids)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        return Slot(f"cuda:{number}").lease(tmp_path)

    cards.use(monkeypatch, "good", "good")
    slots = NodeLauncher(devices="auto", slots_per_device=2).slots(threads=1)
    assert [slot.device for slot in slots] == ["cuda:0", "cuda:1"] * 2
    two_slurm_jobs = [lease(0, "a", "0"), lease(0, "b", "0")]
    two_mig_slices = [lease(0, "c", "MIG-1"), lease(0, "c", "MIG-2")]
    assert all([*two_slurm_jobs, *two_mig_slices])
    assert lease(1, "da", "4,5") is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("listing", "advice"),
    [
        ("GPU 0: A card", "CUDA"),
        ("Failed to initialize NVML: Driver/library version mismatch", "needs a reboot"),
        ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", None),
    ],
)
def test_cards_that_torch_cannot_see_are_not_passed_over_in_silence(
    toy, monkeypatch, listing, advice
):
    cards.use(monkeypatch)
    monkeypatch.setenv("STAND_IN_LISTING", listing)
    warnings = messages(toy("run", IN_PROCESS, "trainer.max_steps=2"), "warning")
    assert [advice in line for line in warnings] == [True] * bool(advice)
    toy("doctor", status=int(bool(advice)))


@pytest.mark.slow
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_flock_is_refused(toy, monkeypatch, code):
    toy.train("seed=0", "trainer.max_steps=2")

    def no_flock(*_):
        raise OSError(code, "no locks")

    monkeypatch.setattr(fcntl, "flock", no_flock)
    for verb in (("run", IN_PROCESS), ("run",), ("report", "seed=0", "trainer.max_steps=2")):
        (error,) = toy(*verb, status=1).err.splitlines()
        assert "has no file locks (flock). Use a root on another one" in error
    assert "failed   locks" in toy("doctor", status=1).out


def test_a_low_limit_on_open_files_is_raised_or_else_explained(toy, monkeypatch):
    grid, limits = ("seed=range(8)", "launch.pack_size=8", "trainer.max_steps=2"), [50, 70]
    monkeypatch.setattr(resource, "getrlimit", lambda _: tuple(limits))
    monkeypatch.setattr(resource, "setrlimit", lambda _, new: limits.__setitem__(0, new[0]))
    (error,) = messages(toy("run", IN_PROCESS, *grid, status=1), "error")
    assert "this machine allows 70 (`ulimit -Hn`). Lower launch.pack_size" in error
    assert toy.states(*grid) == ["pending"] * 8
    assert "failed   open files" in toy("doctor", *grid, status=1).out
    limits[1] = 100
    toy.train(*grid)
    assert limits == [100, 100]


@pytest.mark.slow
def test_a_worker_with_too_few_open_files_stops_the_launch_with_one_message(toy):
    grid = ("seed=range(64)", "launch.pack_size=64", "hydra.launcher.devices=[cpu:0]")
    line = ["sh", "-c", 'ulimit -n 100; exec "$@"', "sh", COMMAND, *toy.line("run", *grid)]
    launch = subprocess.run(line, capture_output=True, text=True)
    assert launch.returncode == 1
    assert launch.stderr.splitlines()[-1].startswith("error: About 128 files must be open")
    assert set(toy.states(*grid)) == {"pending"}


@pytest.mark.slow
def test_the_launchers_checks_import_no_torch_on_a_machine_without_cards(tmp_path):
    program = (
        "import sys, pathlib, common.commands.run as run, common.launch.node as node\n"
        "run.check_locks(pathlib.Path('.'))\n"
        "with node.NodeLauncher(devices='auto', slots_per_device=1).started(1, cells=0): pass\n"
        "sys.exit('torch' in sys.modules)"
    )
    environment = {"PYTHONPATH": ":".join(sys.path), "PATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)


def test_doctor_needs_no_experiment_and_leaves_nothing_behind(lab, monkeypatch):
    cards.use(monkeypatch)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    answer = lab.json("doctor")
    assert answer["ok"]
    names = [check["name"] for check in answer["checks"]]
    assert names == ["store", "locks", "open files", "cpu", "gpu"]
    assert not [*lab.folder.iterdir()]


def test_doctor_warns_of_locks_that_other_machines_cannot_see(lab, monkeypatch):
    mounts = lab.folder / "mounts"
    mounts.write_text(f"sda / ext4 rw 0 0\nmds:/fs {lab.folder} lustre rw,localflock 0 0\n")
    monkeypatch.setattr(diagnosis, "MOUNTS", mounts)
    assert "warning  locks       The store is mounted with localflock" in lab("doctor").out


@pytest.mark.slow
def test_doctor_tries_each_card(lab, monkeypatch):
    cards.use(monkeypatch, "old-card", "good")
    answer = json.loads(lab("doctor", "--json", status=1).out)
    *_, old, good = answer["checks"]
    assert (answer["ok"], old["status"], good["status"]) == (False, "failed", "ok")
    assert "no kernels for the Tesla V100" in old["detail"]
    assert good["detail"].endswith("with bf16, GPU-b")


def test_a_gpu_gets_deterministic_attention_without_cudnns(monkeypatch):
    """Fused attention picks its deterministic kernels only where torch may not merely warn."""
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: None)
    torch.backends.cuda.enable_cudnn_sdp(True)
    prepare_process(1, torch.device("cuda:0"))
    assert torch.are_deterministic_algorithms_enabled()
    assert not torch.is_deterministic_algorithms_warn_only_enabled()
    assert not torch.backends.cuda.cudnn_sdp_enabled()


@NEEDS_GPU
@pytest.mark.parametrize("masked", [False, True])
def test_on_a_card_the_gradients_of_attention_repeat_bit_for_bit(masked):
    dtype = torch.bfloat16 if has_native_bf16("cuda:0") else torch.float32
    inputs = torch.randn(3, 1, 2, 4096, 64, device="cuda:0", dtype=dtype, requires_grad=True)
    mask = torch.ones(4096, 4096, dtype=torch.bool, device="cuda:0").tril() if masked else None

    def gradient():
        output = torch.nn.functional.scaled_dot_product_attention(*inputs, mask)
        assert "cudnn" not in output.grad_fn.name().lower()
        return torch.autograd.grad(output.square().sum(), inputs)[0]

    assert all(torch.equal(gradient(), gradient()) for _ in range(5))


def test_an_operation_with_no_deterministic_kernel_runs_with_a_remark(toy, monkeypatch):
    """The CPU too has such an operation: `put_`."""
    strict = torch.use_deterministic_algorithms
    with monkeypatch.context() as patch:
        patch.setattr(torch, "use_deterministic_algorithms", lambda _, **how: strict(True, **how))
        put = "torch.zeros(2).put_(torch.tensor([0]), torch.ones(1))\n        return self.layers"
        toy.edit("toy_study/stages.py", "return self.layers", put)
        with pytest.warns(UserWarning, match="put_"):
            outcome = toy("run", IN_PROCESS, "seed=0", "trainer.max_steps=2")
    assert "warning: put_ has no deterministic kernel on a GPU" in outcome.err
