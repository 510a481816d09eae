"""Timing two things in turn, so that both meet the same load on the machine."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    name: str
    ours_s: float
    baseline_s: float

    @property
    def ratio(self) -> float:
        return self.baseline_s / self.ours_s


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def side_by_side(
    name: str, ours: Callable[[], float], baseline: Callable[[], float], rounds: int
) -> Result:
    """The medians over `rounds`. Each side returns the seconds that it took."""
    times = [(ours(), baseline()) for _ in range(rounds)]
    return Result(name, *(statistics.median(side) for side in zip(*times, strict=True)))
