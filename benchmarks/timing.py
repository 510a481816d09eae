"""Timing two things in turn, so that both meet the same load on the machine."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

COMMAND = Path(sys.executable).with_name("withheld")
FEWEST_ROUNDS = 3


class Work(NamedTuple):
    """The matrix products that our side computed in its time."""

    flops: float
    peak: float  # FLOPs a second of a large product, on the same cores and at the same precision


@dataclass(frozen=True)
class Result:
    name: str
    ours: Sequence[float]  # the seconds of each round
    baseline: Sequence[float]
    work: Work | None = None

    @property
    def ours_s(self) -> float:
        return statistics.median(self.ours)

    @property
    def baseline_s(self) -> float:
        return statistics.median(self.baseline)

    @property
    def ratio(self) -> float:
        return self.baseline_s / self.ours_s

    @property
    def spread(self) -> tuple[float, float]:
        """The lowest and the highest ratio within one round."""
        ratios = [theirs / ours for ours, theirs in zip(self.ours, self.baseline, strict=True)]
        return min(ratios), max(ratios)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def command_seconds(*command: str | Path) -> float:
    return seconds(lambda: subprocess.run(command, check=True, capture_output=True))


def side_by_side(
    name: str,
    ours: Callable[[], float],
    baseline: Callable[[], float],
    rounds: int = FEWEST_ROUNDS,
    work: Work | None = None,
) -> Result:
    """Run both sides in turn. Each returns the seconds that it took."""
    our_times, baseline_times = zip(*[(ours(), baseline()) for _ in range(rounds)], strict=True)
    return Result(name, our_times, baseline_times, work)
