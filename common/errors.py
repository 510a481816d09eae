"""The errors that reach a user as a message rather than a traceback."""

import errno
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import NoReturn


class WithheldError(Exception):
    """Says what is wrong, where, and what to do next."""

    status = 1


class UsageError(WithheldError):
    """A bad command line or config, found before any work."""

    status = 2


class MachineFault(WithheldError):
    """The machine cannot run a job, whichever cells are in it."""


class DeviceFault(MachineFault):
    """One device cannot run a job, though another may."""


class Interrupted(SystemExit):
    """A signal stopped the work. The exit status is the shell's usual 128 + signal."""

    def __init__(self, number: int = signal.SIGTERM) -> None:
        super().__init__(128 + number)


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def describe(error: BaseException) -> str:
    """Return the cause of a failure in one line."""
    if isinstance(error, WithheldError):
        return str(error)
    if isinstance(error, OSError) and is_disk_full(error):
        return (
            f"The disk is full (writing {error.filename}). Nothing stored is damaged: "
            "free some space and run the same command again."
        )
    if isinstance(error, OSError) and error.errno in (errno.EROFS, errno.EACCES):
        return f"{error.filename} is read-only, or closed to this user ({error.strerror})."
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def exit_status(command: Callable[[], object]) -> int:
    """Run a command, and turn a failure that a user can act on into a message and a status."""

    def stop(number: int, _frame: object) -> NoReturn:
        raise Interrupted(number)

    in_main_thread = threading.current_thread() is threading.main_thread()
    handler = signal.signal(signal.SIGTERM, stop) if in_main_thread else None
    try:
        command()
    except (Interrupted, KeyboardInterrupt) as interruption:
        print("Interrupted. The same command resumes.", file=sys.stderr)
        return int(getattr(interruption, "code", 128 + signal.SIGINT))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (WithheldError, OSError) as error:
        print(f"error: {describe(error)}", file=sys.stderr)
        return getattr(error, "status", 1)
    finally:
        if handler is not None:
            signal.signal(signal.SIGTERM, handler)
    return 0
