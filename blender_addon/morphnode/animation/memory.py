"""Tuning glibc's allocator for a job. With any other C library, these functions do nothing."""

import ctypes
import sys

# The parameters of `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
# The limit up to which glibc would raise that threshold by itself.
_MAX_MMAP_THRESHOLD = 2**25


def retain_freed_memory() -> None:
    """Reuse the heap of one frame for the next, without page faults. It affects the whole process."""
    if libc := _load_glibc():
        libc.mallopt(_M_MMAP_THRESHOLD, _MAX_MMAP_THRESHOLD)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _MAX_MMAP_THRESHOLD)


def release_freed_memory() -> None:
    """Return the heap that a model has freed to the system, since glibc cannot reuse it for large frames."""
    if libc := _load_glibc():
        libc.malloc_trim(0)


def _load_glibc() -> ctypes.CDLL | None:
    libc = ctypes.CDLL(None) if sys.platform == "linux" else None
    return libc if hasattr(libc, "gnu_get_libc_version") else None
