"""Faults that a test plants through files in $TOY_FAULTS, so that the recipe does not change.

A file `<seed>-<step>` names what happens to that seed at that validation.
"""

import errno
import os
import signal
import time
from pathlib import Path

import torch

from common.training.fit import MemberCallback


class Faults(MemberCallback):
    def __init__(self, recipe):
        self.recipe = recipe
        self.folder = Path(os.environ["TOY_FAULTS"])

    def validate(self, step, model):
        with (self.folder / "trace").open("a") as trace:
            trace.write(f"{self.recipe.condition} {self.recipe.seed} {step} {os.getpid()}\n")
        planted = self.folder / f"{self.recipe.seed}-{step}"
        fault, *arguments = planted.read_text().split() if planted.exists() else [None]
        if "once" in arguments:
            planted.unlink()
        if fault == "raise":
            raise RuntimeError("a planted fault")
        if fault == "memory":
            raise torch.OutOfMemoryError("a planted lack of memory")
        if fault == "nan":
            next(model.parameters()).fill_(torch.nan)
        if fault == "signal":
            os.kill(os.getpid(), signal.Signals[arguments[0]])
        if fault == "write":
            _break_write(int(arguments[0]), arguments[1])
        if fault == "hog":  # megabytes, until something kills the process
            self.hogged = b"x" * (int(arguments[0]) << 20)
            time.sleep(120)
        if fault == "hold":  # until the test removes the file
            deadline = time.monotonic() + 120
            while planted.exists() and time.monotonic() < deadline:
                time.sleep(0.02)
        return {}


def _break_write(skip, how):
    """Let `skip` files be written, then die or find the disk full in the middle of the next."""
    sync, calls = os.fsync, iter(range(10**9))

    def broken(descriptor):
        if next(calls) < skip:
            return sync(descriptor)
        os.ftruncate(descriptor, 10)
        if how == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        raise OSError(errno.ENOSPC, "No space left on device")

    os.fsync = broken
