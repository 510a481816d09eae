"""The errors that reach a user as a message rather than a traceback."""

import errno
import signal


class WithheldError(Exception):
    """Says what is wrong, where, and what to do next."""

    status = 1


class UsageError(WithheldError):
    """A bad command line or config, found before any work."""

    status = 2


class Interrupted(SystemExit):
    """A signal stopped the work. The exit status is the shell's usual 128 + signal."""

    def __init__(self, number: int = signal.SIGTERM) -> None:
        super().__init__(128 + number)


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def describe(error: BaseException) -> str:
    """The cause of a failure in one line."""
    if isinstance(error, WithheldError):
        return str(error)
    if isinstance(error, OSError) and is_disk_full(error):
        return (
            f"The disk is full (writing {error.filename}). Nothing stored is damaged: "
            "free some space and run the same command again."
        )
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
