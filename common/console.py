"""Making a command work in whatever locale and environment started it."""

import importlib.util
import io
import os
import sys


def prepare_console() -> None:
    """Let any text be printed. Only a process that is ours alone should call this."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            if stream.encoding in ("ascii", "ANSI_X3.4-1968"):  # no locale is set, as under cron
                stream.reconfigure(encoding="utf-8", errors="surrogateescape")
            elif stream.errors == "strict":
                stream.reconfigure(errors="replace")
    os.environ["MPLBACKEND"] = "agg"  # figures go only to files


def drop_absent_backend() -> None:
    """Forget a plotting backend that is not installed here, which would stop matplotlib's import.

    A notebook passes its kernel's backend on to each program that it starts.
    """
    backend = os.environ.get("MPLBACKEND", "")
    package = backend.removeprefix("module://").partition(".")[0]
    if backend.startswith("module://") and not importlib.util.find_spec(package):
        del os.environ["MPLBACKEND"]
