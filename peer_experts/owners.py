"""Starting a graph's four owners on this machine, and asking them. It imports no torch."""

import multiprocessing
import multiprocessing.connection
import os
import signal
import tempfile
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, Self

from common.study import WithheldError, describe
from peer_experts.answer import Answer

BEREAVED = 75  # the exit status of an owner that ends because another was lost
OWNERS, RING = 4, 3  # all, and those that the parent needs
RECORD = "graph.json"
EXIT_SECONDS = 10


class Seat(NamedTuple):
    rank: int
    meeting: str  # the `init_method` of torch.distributed
    device: str
    threads: int
    nccl: bool
    in_flight: int


class Owners:
    """A context manager. As with any use of `multiprocessing`, a script needs a `__main__` guard.

    Owners that share a device take turns on it. With a device each, they work on three batches at
    once.
    """

    def __init__(
        self, folder: Path, devices: Sequence[str] = ("cpu",) * OWNERS, threads: int = 1
    ) -> None:
        self.folder, self.devices, self.threads = Path(folder).absolute(), devices, threads
        self.processes: list[Any] = []
        self._pipes: list[Connection] = []

    def __enter__(self) -> Self:
        apart = len(set(self.devices)) == len(self.devices)
        nccl = apart and all(device.startswith("cuda") for device in self.devices)
        # The owners are forked from one process that has imported torch, and nothing else.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["peer_experts.owner", "joblib"])  # it may be the launcher
        os.environ["PYTHONSAFEPATH"] = "1"  # or a `common` in the working folder would be loaded
        self._meeting = tempfile.TemporaryDirectory(prefix="owners-")
        try:
            for rank, device in enumerate(self.devices):
                meeting = f"file://{self._meeting.name}/store"
                seat = Seat(rank, meeting, device, self.threads, nccl, RING if apart else 1)
                ours, theirs = context.Pipe()
                process = context.Process(
                    target=_own, args=(self.folder, seat, theirs), daemon=True
                )
                process.start()
                theirs.close()
                self.processes.append(process)
                self._pipes.append(ours)
            unready = [*self._pipes]
            while unready:
                for pipe in multiprocessing.connection.wait(unready):
                    self._reply(self._pipes.index(pipe))  # type: ignore[arg-type]
                    unready.remove(pipe)  # type: ignore[arg-type]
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
        """A method of `peer_experts.owner.Leader`, run by owner 0."""
        with suppress(OSError):  # `_reply` says who was lost
            self._pipes[0].send((method, arguments))
        return self._reply(0)

    def retire_expert(self) -> int | None:
        """The exit status of its process, once that is seen to have ended."""
        self.call("retire_expert")
        expert = self.processes[-1]
        expert.join(EXIT_SECONDS)
        return expert.exitcode

    def _reply(self, rank: int) -> Any:
        try:
            reply = self._pipes[rank].recv()
        except (EOFError, OSError):
            self.processes[rank].join(EXIT_SECONDS)
            raise WithheldError(self._loss(rank)) from None
        if isinstance(reply, WithheldError):
            raise reply
        return reply

    def _loss(self, silent: int) -> str:
        statuses = {rank: process.exitcode for rank, process in enumerate(self.processes)}
        rank = next((r for r, s in statuses.items() if s not in (None, 0, BEREAVED)), silent)
        status = statuses[rank] or 0
        how = f"killed by {signal.Signals(-status).name}" if status < 0 else f"status {status}"
        return f"Owner {rank} was lost ({how}), and the others have ended with it."

    def _kill(self) -> None:
        for process in self.processes:
            process.kill()
            process.join()
        self._meeting.cleanup()


def _own(folder: Path, seat: Seat, pipe: Connection) -> None:
    from peer_experts.owner import Relay, take_seat

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the starter hears Ctrl-C, and ends them all
    threading.Thread(target=_end_with_starter, daemon=True).start()
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    try:
        owner = take_seat(folder, seat)
    except Exception as error:
        pipe.send(WithheldError(f"Owner {seat.rank} did not start: {describe(error)}"))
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
    starter = multiprocessing.parent_process()
    assert starter is not None
    starter.join()
    os._exit(BEREAVED)
