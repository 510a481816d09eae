"""Telling glibc to keep freed memory, so that each step does not fault its tensors in again."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4


def keep_freed_memory(of_any_size: bool = False) -> None:
    """Keep up to 512 MB in blocks of up to 32 MB, or without limit if `of_any_size`.

    Memory that was kept before this call is first returned to the system.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.malloc_trim(0)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_MMAP_MAX, 0 if of_any_size else 65_536)
        libc.mallopt(_M_TRIM_THRESHOLD, -1 if of_any_size else 512 << 20)
