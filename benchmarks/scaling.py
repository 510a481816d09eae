"""`python -m benchmarks.scaling [axis ...]`: each command at its usual size, and at ten times it.

Training takes the same time for each step whatever the size, so it is cut to a few steps here. That
leaves in view the work that could grow faster than the job.
"""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.timing import COMMAND

Line = tuple[str | Path, ...]
Lines = Iterator[tuple[str, Line]]  # each with its name
VERBS = ("run", "status", "report", "verify", "export", "clean")
SHORT = ("data.seed=1", "trainer.max_steps=20")
OPM = ("experiment=opm/quick", "condition=opm_shared,domain_generalist", *SHORT)
EXAMPLES = {
    "train": 8000,
    "validation": 800,
    "interpolation": 800,
    "recombination": 3000,
    "renderer": 400,
    "structural": 400,
}
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def _verbs(root: Path, *arguments: str) -> Lines:
    for verb in VERBS:
        yield verb, (COMMAND, verb, *arguments, f"root={root}")


def _seeds(root: Path, times: int) -> Lines:
    return _verbs(root, *OPM, f"seed=range({5 * times})")


def _examples(root: Path, times: int) -> Lines:
    sizes = (f"data.examples.{split}={count * times}" for split, count in EXAMPLES.items())
    return _verbs(root, *OPM, "seed=0", *sizes)


def _worlds(root: Path, times: int) -> Lines:
    return _verbs(root, "experiment=transfer_placebo/paper", *SHORT, f"seed=range({16 * times})")


def _forks(root: Path, times: int) -> Lines:
    ladder = ("experiment=owner_field/paper", "foundation=narrow", "condition=symbolic", *SHORT)
    return _verbs(root, *ladder, "foundation.trainer.max_steps=20", f"seed=range({3 * times})")


def _people(root: Path, times: int) -> Lines:
    rows = [f"Member {n},Town {n % 32},Trade {n % 31}" for n in range(32 * times)]
    (root / "club.csv").write_text("\n".join(["name,city,job", *rows]))
    program, root_flag = COMMAND.with_name("peer-experts"), f"--root={root}"
    small = (f"--interpreter={SMALL_MODEL}", "--updates=1")
    yield "teach", (program, "teach", root / "club.csv", root_flag, *small)
    yield "ask", (program, "ask", "Where does Member 7 live?", root_flag)


AXES: dict[str, Callable[[Path, int], Lines]] = {
    "seeds": _seeds,
    "examples": _examples,
    "worlds": _worlds,
    "forks": _forks,
    "people": _people,
}


def _measure(line: Line) -> str:
    """Run a command, and format its seconds and the peak memory of its largest process."""
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise SystemExit(f"{line} failed:\n{log.read()}")
    return f"{time.perf_counter() - started:>9.1f} s{usage.ru_maxrss / 2**20:>7.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("axes", nargs="*", metavar="axis", help=f"of {', '.join(AXES)}")
    axes = parser.parse_args().axes
    if unknown := set(axes) - set(AXES):
        parser.error(f"unknown axis {unknown.pop()!r}; choose from {', '.join(AXES)}")
    print(f"{'':<18}{'usual':>21}{'ten times':>21}")
    for axis in axes or AXES:
        with tempfile.TemporaryDirectory() as usual, tempfile.TemporaryDirectory() as large:
            pairs = zip(AXES[axis](Path(usual), 1), AXES[axis](Path(large), 10), strict=True)
            for (name, one), (_, ten) in pairs:
                print(f"{axis:<10}{name:<8}{_measure(one)}{_measure(ten)}", flush=True)


if __name__ == "__main__":
    main()
