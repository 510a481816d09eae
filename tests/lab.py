"""Running the `withheld` command as a user would, on a store of the test's own."""

import contextlib
import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from common import cli, input_file
from common.code import loaded, reload
from common.experiment import study
from common.experiment.library import experiment
from common.store import provenance

COMMAND = str(Path(sys.executable).with_name("withheld"))
IN_PROCESS = "hydra/launcher=basic"  # spares a test the start of a worker
TINY_OPM = (
    "data.examples={train:48,validation:12,interpolation:12,recombination:24,renderer:8,structural:8}",
    "trainer.max_steps=4",
    "trainer.batch_size=32",
    "plan.draws=200",
)
TINY_OWNER_FIELD = (
    "foundation.data.examples=200",
    "foundation.trainer.max_steps=3",
    "trainer.max_steps=4",
    "trainer.validate_every=2",
    "score_at=[2]",
)


def tiny_experts(model):
    return (
        f"graph.interpreter={model}",
        f"parent.model={model}",
        "parent.trainer.max_steps=2",
        "practice={skill_sets:4,conversations:4}",
        "expert.replayed={skill_sets:2,conversations:2}",
        "directory.people=4",
        "trainer.max_steps=3",
        "trainer.precision=32",
        "data.probe_people=1",
        "data.development.people=1",
        "data.final.people=2",
        "data.retained={skill_sets:1,conversations:3}",
        "launch.threads=1",
        "plan.draws=200",
    )


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


def forget_code():
    """Of the studies and conditions that tests copy about, as a new process would."""
    for name in [*sys.modules]:
        if name.partition(".")[0] in (
            "toy_study",
            "addition",
            "scan",
            "one_module",
            "helpers",
            "sums_study",
        ):
            del sys.modules[name]
    reload.forget_code()
    for cached in (study.load, provenance.commit):
        cached.cache_clear()
    for record in (
        loaded._written,
        loaded.targets,
        input_file.absent,
    ):
        record.clear()


class Lab:
    def __init__(self, folder, *fixed):
        self.folder, self.root, self.fixed = folder, folder / "store", fixed

    def line(self, verb, *arguments):
        return [verb, *self.fixed, f"root={self.root}", *arguments]

    def __call__(self, verb, *arguments, status=0):
        """In this process. Checks the exit status, and that no traceback is shown."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            outcome = Outcome(cli.main(self.line(verb, *arguments)), out.getvalue(), err.getvalue())
        assert outcome.status == status, outcome.err
        assert "Traceback" not in outcome.err, outcome.err
        return outcome

    def json(self, verb, *arguments):
        return json.loads(self(verb, *arguments, "--json").out)

    def train(self, *arguments):
        return self.json("run", IN_PROCESS, *arguments)

    def states(self, *arguments):
        return [entry["state"] for entry in self.json("status", *arguments)]

    def grid(self, *arguments):
        """The same command line, as a notebook gives it."""
        return experiment(*self.line("", *arguments)[1:])

    def folders(self, *arguments):
        return [Path(entry["dir"]) for entry in self.json("status", *arguments)]

    def manifests(self, *arguments):
        return [
            json.loads((each / "manifest.json").read_text()) for each in self.folders(*arguments)
        ]

    def predictions(self, *arguments):
        return [pd.read_parquet(each / "predictions.parquet") for each in self.folders(*arguments)]

    def results(self, *arguments):
        """All that must be the same, bit for bit, after a resume."""
        return [(each["files"], each["selected_step"]) for each in self.manifests(*arguments)]


class ToyLab(Lab):
    """With its own copy of a small study, which a test may edit."""

    STUDIES = Path(__file__).parent

    def __init__(self, folder, monkeypatch, experiment="toy/circle"):
        name = experiment.partition("/")[0]
        self.source = Path(shutil.copytree(self.STUDIES / name, folder / name))
        super().__init__(folder, f"--config-dir={self.source / 'conf'}", f"experiment={experiment}")
        self.faults, self.processes = folder / "faults", []
        self.faults.mkdir()
        monkeypatch.setenv("TOY_FAULTS", str(self.faults))
        monkeypatch.setenv("PYTHONPATH", str(self.source), prepend=os.pathsep)
        monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        monkeypatch.syspath_prepend(self.source)
        forget_code()

    def edit(self, name, old, new):
        path = self.source / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))
        forget_code()

    def plant(self, seed, step, fault):
        path = self.faults / f"{seed}-{step}"
        path.write_text(fault)
        return path

    def trace(self):
        """Each validation so far, as (condition, seed, step, process)."""
        path = self.faults / "trace"
        lines = path.read_text().splitlines() if path.exists() else []
        return [(name, *map(int, numbers)) for name, *numbers in map(str.split, lines)]

    def reached(self, seed, step):
        """Waits for that validation, and returns the id of the process that makes it."""
        return wait_for(lambda: [pid for _, *at, pid in self.trace() if at == [seed, step]])[-1]

    def start(self, *arguments):
        """`withheld run` in a process group of its own."""
        # A shell starts a background job with SIGINT ignored, and its children would inherit that.
        process = subprocess.Popen(
            ["env", "--default-signal=INT", COMMAND, *self.line("run", *arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            cwd=self.folder,
        )
        self.processes.append(process)
        return process

    def undisturbed(self, *arguments):
        """The results of the same command in another store, where nothing goes wrong."""
        other = Lab(self.folder / "undisturbed", *self.fixed)
        other.train(*arguments)
        (self.faults / "trace").unlink()
        return other.results(*arguments)

    def close(self):
        for process in self.processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
        forget_code()


class AdditionLab(ToyLab):
    """With its own copy of the tutorial's study."""

    STUDIES, PLAN = Path(__file__).parents[1] / "examples", "conf/experiment/addition/orders.yaml"

    def __init__(self, folder, monkeypatch):
        super().__init__(folder, monkeypatch, "addition/orders")


class SumsLab(ToyLab):
    """`tests/sums`, whose result is the sum of a number in each of these places."""

    STAGES, PLAN = "sums_study/stages.py", "conf/experiment/sums/plan.yaml"
    NUMBERS = {  # noqa: RUF012
        "generate": (STAGES, "in_generate = "),
        "train": (STAGES, "in_train = "),
        "predict": (STAGES, "in_predict = "),
        "helper": ("helpers.py", "HELPER = "),
        "package": ("sums_study/__init__.py", "PACKAGE = "),
        "importlib": ("sums_study/named.py", "NAMED = "),
        "read at import": ("sums_study/at_import.txt", ""),
        "read in train": ("sums_study/in_train.txt", ""),
        "read in generate": ("fixed.txt", ""),
        "input": ("input.txt", ""),
        "default": ("sums_study/settings.py", "by_default: int = "),
        "yaml": (PLAN, "added: "),
    }
    OTHERS = {  # noqa: RUF012
        "rule": ("sums_study/analysis.py", "in_rule = "),
        "threshold": (PLAN, "threshold: "),
        "slack": ("sums_study/settings.py", "slack: float = "),
        "seed": (PLAN, "data: {seed: "),
    }

    def __init__(self, folder, monkeypatch):
        super().__init__(folder, monkeypatch, "sums/plan")
        monkeypatch.chdir(self.source)

    def set(self, place, number):
        name, before = (self.NUMBERS | self.OTHERS)[place]
        (old,) = re.findall(rf"{re.escape(before)}[\d.]+", (self.source / name).read_text())
        self.edit(name, old, f"{before}{number}")


def finish(process):
    out, err = process.communicate(timeout=180)
    return Outcome(process.returncode, out, err)
