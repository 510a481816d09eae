"""Handing uploads to the sender, a background process, so that training never waits for W&B."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import IO, Any, ClassVar

from common.tracking.upload import Upload

POLL_SECONDS = 0.1


def warn(problem: str) -> None:
    print(
        f"warning: {problem}. No result depends on it, and `withheld report` with logger=wandb "
        "sends what it missed.",
        file=sys.stderr,
    )


class GrowingFile:
    """Reads the JSON lines that another process appends to a file."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.unfinished_line = file, b""

    def new_records(self) -> list[dict[str, Any]]:
        *lines, self.unfinished_line = (self.unfinished_line + self.file.read()).split(b"\n")
        return [json.loads(line) for line in lines]


def _channel() -> tuple[IO[bytes], IO[bytes]]:
    """Return the reading and the writing end of a nameless file. Unlike a pipe, it never fills."""
    with tempfile.NamedTemporaryFile() as file:
        return open(file.name, "rb"), open(file.name, "ab")


class Outbox:
    """This process's end of its sender. All jobs of a worker share one."""

    current: ClassVar[Outbox | None] = None

    @classmethod
    def shared(cls, deadline: float) -> Outbox:
        if cls.current and cls.current.sender.poll() is not None:
            cls.current.close(lambda: True)
        cls.current = cls.current or cls(deadline)
        return cls.current

    def __init__(self, deadline: float) -> None:
        self.deadline, self.posted = deadline, 0
        self.unanswered: set[int] = set()
        self.arrived = 0
        self.cause: str | None = None  # of the first failure
        (sender_input, self.requests), (replies, sender_output) = _channel(), _channel()
        self.replies = GrowingFile(replies)
        arguments = [str(os.getpid()), str(deadline)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        # With this process's W&B service it would make this process's exit wait for the server.
        environment.pop("WANDB_SERVICE", None)
        with sender_input, sender_output:
            self.sender = subprocess.Popen(
                [sys.executable, "-P", "-m", "common.tracking.sender", *arguments],
                stdin=sender_input,
                stdout=sender_output,
                stderr=subprocess.DEVNULL,  # or a pipe that reads the command would wait for it
                start_new_session=True,  # so that after Ctrl-C it still closes the runs
                env=environment,
            )

    def post(self, upload: Upload) -> int:
        """Hand over an upload, and return the number by which `amend` adds to it."""
        self.posted += 1
        self.unanswered.add(self.posted)
        self.amend(self.posted, **vars(upload))
        return self.posted

    def amend(self, number: int, **request: Any) -> None:
        if not self.requests.closed:
            line = json.dumps({"number": number, **request}, default=float)
            self.requests.write(f"{line}\n".encode())
            self.requests.flush()
            self._read_replies()

    def _read_replies(self) -> None:
        for reply in self.replies.new_records():
            if reply["cause"] and not self.cause:
                self.cause = reply["cause"]
                warn(f"W&B failed ({self.cause})")
            if reply["ended"]:
                self.unanswered.remove(reply["number"])
                self.arrived += not reply["cause"]

    def close(self, is_overdue: Callable[[], bool]) -> None:
        """Wait for the uploads until `is_overdue` says so, and then stop the sender."""
        try:
            self._read_replies()
            while self.unanswered and self.sender.poll() is None and not is_overdue():
                time.sleep(POLL_SECONDS)
                self._read_replies()
        finally:
            died = self.sender.poll() is not None
            self.sender.kill()
            self.sender.wait()
            self.requests.close()
            self.replies.file.close()
            Outbox.current = None
        if count := len(self.unanswered):
            why = "its client stopped" if died else f"logger.deadline_s={self.deadline:g} ran out"
            warn(f"W&B has not confirmed {count} run{'s' * (count > 1)}, since {why}")
