import os
import signal
from collections import Counter
from pathlib import Path

import pytest
from joblib import cpu_count

from common.experiment.library import experiment
from common.launch.devices import Capacity, Slot
from common.launch.node import NodeLauncher
from common.launch.packs import form_packs, shape_of, worth_compiling
from common.launch.spare_cores import with_spare_cores
from tests.lab import IN_PROCESS, finish, wait_for

TWO_WORKERS = "hydra.launcher.devices=[cpu:0,cpu:1]"
ONE_WORKER = "hydra.launcher.devices=[cpu:0]"


@pytest.mark.slow
def test_twelve_uneven_cells_keep_four_devices_busy_and_never_share_one(toy):
    """Seeds 0 to 2 stay stuck on their devices, so the fourth must take all nine others."""
    holds = [toy.plant(seed, 20, "hold") for seed in range(3)]
    grid = ("seed=range(12)", "launch.pack_size=1")
    launcher = toy.start(*grid, "hydra.launcher.devices=[cpu:0,cpu:1,cpu:2,cpu:3]")
    stuck = {toy.reached(seed, 20) for seed in range(3)}
    wait_for(lambda: toy.states(*grid) == ["running"] * 3 + ["done"] * 9)
    assert [Slot(f"cpu:{index}").lease(toy.root) for index in range(3)] == [None] * 3
    others = [(seed, pid) for _, seed, _, pid in toy.trace() if seed > 2]
    assert len(stuck | {pid for _, pid in others}) == 4
    assert [seed for seed, _ in others] == sorted(seed for seed, _ in others)  # one after another
    for hold in holds:
        hold.unlink()
    assert finish(launcher).status == 0


@pytest.mark.slow
def test_an_exception_a_nan_and_a_kill_cost_only_their_own_cells(toy):
    grid = ("seed=range(6)", "launch.pack_size=3", TWO_WORKERS)
    faults = [
        toy.plant(0, 40, "raise"),
        toy.plant(2, 20, "nan"),
        toy.plant(5, 40, "signal SIGKILL"),
    ]
    launch = finish(toy.start(*grid))
    assert launch.status == 1
    assert toy.states(*grid) == ["failed", "done", "failed", "done", "done", "failed"]
    for text in (launch.err, toy("status", *grid).out):
        assert "seed=0: RuntimeError: a planted fault" in text
        assert "seed=2: The loss or a weight is not finite" in text
        assert "seed=5: The worker was killed by SIGKILL" in text
        assert "To retry: withheld run" in text
    assert "Traceback" in Path(toy.json("status", *grid)[0]["log"]).read_text()

    for fault in faults:
        fault.unlink()
    before = len(toy.trace())
    assert finish(toy.start(*grid)).status == 0
    assert {seed for _, seed, *_ in toy.trace()[before:]} == {0, 2, 5}


def test_a_pack_that_runs_out_of_memory_is_split_and_resumes(toy):
    toy.plant(3, 40, "memory once")
    toy.train("seed=range(4)", "launch.pack_size=4")
    assert [len(manifest["pack"]) for manifest in toy.manifests("seed=range(4)")] == [2] * 4
    assert Counter(step for *_, step, _ in toy.trace())[20] == 4


@pytest.mark.slow
def test_two_launchers_never_train_the_same_cell(toy):
    grid = ("seed=range(8)", "launch.pack_size=2")
    hold = toy.plant(0, 20, "hold")
    first = toy.start(*grid, ONE_WORKER)
    toy.reached(0, 20)
    second = toy.start(*grid, TWO_WORKERS)
    toy.reached(7, 50)
    hold.unlink()
    assert [finish(first).status, finish(second).status] == [0, 0]
    assert Counter((seed, step) for _, seed, step, _ in toy.trace()).most_common(1)[0][1] == 1
    assert len({pid for *_, pid in toy.trace()}) == 2


@pytest.mark.slow
def test_a_dead_launchers_cells_are_taken_over(toy):
    expected = toy.undisturbed()
    hold = toy.plant(0, 40, "hold")
    first = toy.start(ONE_WORKER)
    toy.reached(0, 40)
    second = toy.start(TWO_WORKERS)
    toy.reached(1, 50)
    os.killpg(first.pid, signal.SIGKILL)
    hold.unlink()
    assert finish(second).status == 0
    assert toy.results() == expected


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["node", "joblib"])
def test_each_launcher_gives_the_basic_launchers_results(toy, launcher):
    grid = ("condition=narrow,wide", "launch.pack_size=2")
    outcome = finish(toy.start(*grid, f"hydra/launcher={launcher}", "--json"))
    assert outcome.status == 0, outcome.err
    assert outcome.out.startswith("{")
    assert toy.results(*grid) == toy.undisturbed(*grid)
    assert not (toy.folder / "outputs").exists()


def test_under_a_stock_launcher_every_failure_is_listed(toy):
    toy.plant(0, 20, "raise"), toy.plant(2, 20, "raise")
    error = toy("run", IN_PROCESS, "seed=0,1,2", status=1).err
    assert "2 of 3 cells failed" in error
    assert toy.states("seed=0,1,2") == ["failed", "done", "failed"]


@pytest.mark.slow
def test_status_shows_a_running_cells_step_and_the_time_left(toy):
    long = ("seed=0", "trainer.max_steps=1000000", "trainer.validate_every=1000")
    toy.start(*long)
    text = wait_for(lambda: " left" in (out := toy("status", *long).out) and out)
    assert "1 running; about" in text
    assert "of 1,000,000" in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "capacity", "sizes"),
    [
        ("opm/paper", Capacity(cuda=False, slots=2), {1: 25}),
        ("opm/paper", Capacity(cuda=True, slots=1), {5: 5}),
        ("opm/paper", Capacity(cuda=True, slots=8), {3: 5, 2: 5}),
        ("transfer_placebo/paper", Capacity(cuda=False, slots=8), {8: 8}),
    ],
)
def test_packs_hold_one_shape_and_fill_the_slots(tmp_path, name, capacity, sizes):
    (grid,) = experiment(f"experiment={name}", f"root={tmp_path}").experiments()
    packs = form_packs(grid.cells, grid.cells, grid.options.launch, capacity)
    assert Counter(map(len, packs)) == sizes
    assert all(cell.recipe.shape() == pack[0].recipe.shape() for pack in packs for cell in pack)


@pytest.mark.parametrize(
    ("line", "capacity", "compiled"),
    [
        ("opm/surface condition=opm_shared", Capacity(cuda=False, slots=2), True),
        ("opm/surface condition=opm_shared", Capacity(cuda=False, slots=20), False),
        ("opm/surface condition=opm_shared trainer.max_steps=200", Capacity(False, 2), False),
        ("opm/surface condition=opm_shared launch.compile=false", Capacity(False, 2), False),
        ("opm/quick condition=opm_shared launch.compile=true", Capacity(False, 2), True),
        ("opm/paper condition=opm_shared", Capacity(cuda=False, slots=2), False),
        ("opm/paper condition=opm_shared", Capacity(cuda=True, slots=8), True),
    ],
)
def test_a_step_is_compiled_only_where_each_worker_takes_enough_of_them(line, capacity, compiled):
    (grid,) = experiment(*f"experiment={line}".split()).experiments()
    shapes = worth_compiling(grid.cells, grid.options.launch, capacity)
    assert shapes == ({shape_of(grid.cells[0])} if compiled else set())


@pytest.mark.parametrize(
    ("cores", "seeds", "arguments", "threads"),
    [
        (16, 1, (), 4),
        (16, 5, (), 3),
        (16, 9, (), 1),
        (2, 1, (), 2),
        (2, 5, (), 1),
        (16, 1, ("launch.most_threads=1",), 1),
        (16, 9, ("launch.threads=2",), 2),
    ],
)
def test_spare_cores_are_shared_among_the_cells(monkeypatch, cores, seeds, arguments, threads):
    monkeypatch.setattr("joblib.cpu_count", lambda: cores)
    cells = ("experiment=opm/paper", "condition=opm_shared", f"seed=range({seeds})")
    declared = experiment(*cells, *arguments).experiments()
    (shared,) = with_spare_cores(declared, NodeLauncher(devices="cpu", slots_per_device=1))
    assert shared.options.launch.cores == threads
    listed = NodeLauncher(devices=("cpu:0",), slots_per_device=1)
    assert with_spare_cores(declared, listed) is declared


@pytest.mark.slow
def test_a_lone_cell_trains_on_the_spare_cores(toy):
    line = ("seed=0", "condition=wide", "launch.most_threads=2", "hydra.launcher.devices=cpu")
    assert finish(toy.start(*line)).status == 0
    assert [manifest["threads"] for manifest in toy.manifests(*line)] == [min(2, cpu_count())]
