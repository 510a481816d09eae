"""The one kind of file lock that the store uses: a lock that ends with the process holding it."""

import errno
from pathlib import Path
from typing import Any

import filelock

from common.errors import MachineFault

_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class _Flock(filelock.UnixFileLock):
    def acquire(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().acquire(*arguments, **options)
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
            raise MachineFault(
                f"The file system of {Path(self.lock_file).parent} has no file locks (flock). Use "
                "a root on another one, or have this one mounted with locks (Lustre: -o flock)."
            ) from None


def file_lock(path: Path) -> filelock.BaseFileLock:
    """Return an `flock` on `path`, not yet acquired.

    Where there is no `flock`, filelock would by default use a marker file instead. That outlives a
    killed process, whose cell would then count as running for ever.
    """
    return _Flock(path, fallback_to_soft=False)
