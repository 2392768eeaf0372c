"""Tuning of glibc's allocator, which by default retains freed arrays in one arena per thread."""

import ctypes
import gc

_MMAP_BYTES, _TRIM_BYTES = 1_500_000, 4_000_000
# The `mallopt` parameters in malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8

MALLOC_ENVIRONMENT = {
    "MALLOC_MMAP_THRESHOLD_": str(_MMAP_BYTES),
    "MALLOC_TRIM_THRESHOLD_": str(_TRIM_BYTES),
}


def configure_malloc() -> None:
    """Applies to the whole process; call it before starting threads. A no-op without glibc."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, _MMAP_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _TRIM_BYTES)
        mallopt(_M_ARENA_MAX, 1)


def trim_heap() -> None:
    """Return free heap pages to the kernel, so that fragmentation does not accumulate."""
    gc.collect()
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
