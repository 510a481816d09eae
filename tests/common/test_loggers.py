import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.lab import IN_PROCESS


def curves(lab, logger, cell):
    (folder,) = lab.root.glob(f"logs/*/*/{logger}/{cell}-*")
    if logger == "csv":
        return pd.read_csv(folder / "metrics.csv", index_col="step")
    events = EventAccumulator(str(folder)).Reload()
    names = events.Tags()["scalars"]
    assert all(len({e.step for e in events.Scalars(n)}) == len(events.Scalars(n)) for n in names)
    return pd.DataFrame({n: {e.step: e.value for e in events.Scalars(n)} for n in names})


@pytest.mark.slow
@pytest.mark.parametrize("pack", ["launch.pack_size=1", "launch.pack_size=2"])
@pytest.mark.parametrize("logger", ["csv", "tensorboard"])
def test_curves_are_live_and_hold_each_step_once_after_a_resume(toy, monkeypatch, logger, pack):
    monkeypatch.setenv("SLURM_PROCID", "3")  # which would silence Lightning's loggers
    line = (f"logger={logger}", pack)
    hold = toy.plant(1, 40, "hold")
    launcher = toy.start(IN_PROCESS, *line)
    toy.reached(1, 40)
    assert curves(toy, logger, "narrow-seed1").index.tolist() == [20]
    launcher.kill()
    launcher.wait()
    hold.unlink()
    toy.train(*line)
    for seed, folder in enumerate(toy.folders()):
        pd.testing.assert_frame_equal(
            curves(toy, logger, f"narrow-seed{seed}"),
            pd.read_parquet(folder / "history.parquet").set_index("step"),
            check_like=True,
            check_names=False,
        )


def test_report_writes_the_curves_of_cells_that_were_trained_without_a_logger(toy):
    toy.train()
    toy("report", "logger=csv")
    assert curves(toy, "csv", "narrow-seed0").index.tolist() == [20, 40, 50]


def test_a_module_reaches_tensorboards_writer_and_runs_without_it(zoo):
    zoo.train("kind=DrawsHistograms", "seed=0")
    zoo.train("kind=DrawsHistograms", "seed=1", "logger=tensorboard")
    (folder,) = zoo.root.glob("logs/*/*/tensorboard/*")
    assert EventAccumulator(str(folder)).Reload().Tags()["histograms"] == ["head"]
    assert "val_loss" in curves(zoo, "tensorboard", "any-seed1")
