"""Starting a graph's four owners on this machine, and sending them questions.

The process that imports this module needs no torch. Only the owners load it.
"""

import multiprocessing
import multiprocessing.connection
import os
import signal
import tempfile
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

from common.study import WithheldError, describe
from peer_experts.serving.answer import Answer
from peer_experts.serving.placement import OWNERS, PEER_LOST, RING_SIZE, Placement

EXIT_SECONDS = 10


class Owners:
    """A context manager that runs the four owners of the graph in `folder`.

    As with any use of `multiprocessing`, a script needs a `__main__` guard. Owners that share a
    device take turns on it. With a device each, they work on three batches at once. With
    `fp32_fallback`, an owner whose device lacks bf16 serves its weights in fp32.
    """

    def __init__(
        self,
        folder: Path,
        devices: Sequence[str] = ("cpu",) * OWNERS,
        threads: int = 1,
        fp32_fallback: bool = False,
    ) -> None:
        self.folder, self.devices, self.threads = Path(folder).absolute(), devices, threads
        self.fp32_fallback = fp32_fallback
        self.processes: list[Any] = []
        self._pipes: list[Connection] = []

    def __enter__(self) -> Self:
        separate_devices = len(set(self.devices)) == len(self.devices)
        nccl = separate_devices and all(device.startswith("cuda") for device in self.devices)
        in_flight = RING_SIZE if separate_devices else 1
        # The owners are forked from one server process, so that torch is imported only once.
        context = multiprocessing.get_context("forkserver")
        # Each owner imports the starter's main module again. In a sweep, that imports joblib.
        context.set_forkserver_preload(["peer_experts.serving.owner", "joblib"])
        self._rendezvous = tempfile.TemporaryDirectory(prefix="owners-")
        try:
            for rank, device in enumerate(self.devices):
                init_method = f"file://{self._rendezvous.name}/store"
                placement = Placement(
                    rank, init_method, device, self.threads, nccl, in_flight, self.fp32_fallback
                )
                our_end, owner_end = context.Pipe()
                process = context.Process(
                    target=_run_owner, args=(self.folder, placement, owner_end), daemon=True
                )
                with _safe_path():
                    process.start()
                owner_end.close()
                self.processes.append(process)
                self._pipes.append(our_end)
            starting = [*self._pipes]
            while starting:
                for pipe in multiprocessing.connection.wait(starting):
                    self._reply(self._pipes.index(pipe))  # type: ignore[arg-type]
                    starting.remove(pipe)  # type: ignore[arg-type]
        except BaseException:
            self._kill()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            with suppress(WithheldError):
                self.call("stop")
        self._kill()

    def answer(self, questions: Sequence[str]) -> list[Answer]:
        return self.call("answer", questions)

    def call(self, method: str, *arguments: Any) -> Any:
        """Have owner 0 run a method of `serving.owner.Leader`, and return its result."""
        with suppress(OSError):  # `_reply` says who was lost
            self._pipes[0].send((method, arguments))
        return self._reply(0)

    def stop_expert(self) -> int | None:
        """End the expert's owner. Returns its exit status, or None if it is still running."""
        self.call("stop_expert")
        expert = self.processes[-1]
        expert.join(EXIT_SECONDS)
        return expert.exitcode

    def _reply(self, rank: int) -> Any:
        try:
            reply = self._pipes[rank].recv()
        except EOFError, OSError:
            self.processes[rank].join(EXIT_SECONDS)
            raise WithheldError(self._describe_loss(rank)) from None
        if isinstance(reply, WithheldError):
            raise reply
        return reply

    def _describe_loss(self, silent: int) -> str:
        """Name the owner that failed first, or else `silent`, the one that stopped replying."""
        statuses = {rank: process.exitcode for rank, process in enumerate(self.processes)}
        rank = next((r for r, s in statuses.items() if s not in (None, 0, PEER_LOST)), silent)
        status = statuses[rank] or 0
        how = f"killed by {signal.Signals(-status).name}" if status < 0 else f"status {status}"
        return f"Owner {rank} was lost ({how}), and the others have ended with it."

    def _kill(self) -> None:
        for process in self.processes:
            process.kill()
            process.join()
        self._rendezvous.cleanup()


@contextmanager
def _safe_path() -> Iterator[None]:
    """Keep the working folder off the `sys.path` of any Python that starts meanwhile.

    The fork server would otherwise import a `common` that it found there. It can be configured only
    through the environment, which is restored afterwards.
    """
    before = os.environ.get("PYTHONSAFEPATH")
    os.environ["PYTHONSAFEPATH"] = "1"
    try:
        yield
    finally:
        if before is None:
            del os.environ["PYTHONSAFEPATH"]
        else:
            os.environ["PYTHONSAFEPATH"] = before


def _run_owner(folder: Path, placement: Placement, pipe: Connection) -> None:
    """The body of an owner's process. Owner 0 runs the calls that arrive on `pipe`."""
    from peer_experts.serving.owner import Relay, start_owner

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the starter hears Ctrl-C, and ends them all
    threading.Thread(target=_end_with_starter, daemon=True).start()
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    try:
        owner = start_owner(folder, placement)
    except Exception as error:
        pipe.send(WithheldError(f"Owner {placement.rank} did not start: {describe(error)}"))
        return
    pipe.send(None)
    if isinstance(owner, Relay):
        owner.serve()
        return
    while True:
        method, arguments = pipe.recv()
        try:
            pipe.send(getattr(owner, method)(*arguments))
        except WithheldError as error:
            pipe.send(error)
        except Exception:  # batches may still be in flight, so nothing later could be trusted
            traceback.print_exc()
            os._exit(1)


def _end_with_starter() -> None:
    """Exit as soon as the process that started this owner is gone."""
    starter = multiprocessing.parent_process()
    assert starter is not None
    starter.join()
    os._exit(PEER_LOST)
