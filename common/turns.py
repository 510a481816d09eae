"""Commands in one process take turns: Hydra's state and the record of loaded code are shared."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_lock = threading.RLock()


@contextmanager
def exclusively() -> Iterator[None]:
    with _lock:
        yield


@contextmanager
def letting_others_run() -> Iterator[None]:
    """Give up this thread's turn while it only waits, as a launcher does for its workers."""
    try:
        _lock.release()
    except RuntimeError:  # this thread has no turn to give up
        yield
        return
    try:
        yield
    finally:
        _lock.acquire()
