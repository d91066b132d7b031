"""Settings of the interpreter and the C library that suit the controller's threads."""

import ctypes
import gc
import os
import sys
import threading

# The API server stores JSON up to 10,000 levels deep, and a Bento must be decoded to be refused.
_RECURSION_LIMIT = 12_000
# While a search runs, each API call waits several times for Python's lock, by default 5 ms each.
_SWITCH_SECONDS = 0.0005
_TRIM_SECONDS = 5
# An option of glibc's mallopt, from malloc.h.
_M_ARENA_MAX = -8


def configure_process() -> None:
    """Call it before NumPy is imported, and before any thread starts."""
    gc.disable()  # Start-up creates no garbage, so this saves time. The loop re-enables it.
    sys.setrecursionlimit(_RECURSION_LIMIT)
    sys.setswitchinterval(_SWITCH_SECONDS)
    # The matrices are small, and OpenBLAS would start a spinning thread for each CPU.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # glibc gives threads heaps of their own, and `malloc_trim` cannot free the ends of those.
    # Python's lock lets only one thread allocate at a time in any case.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def trim_heap_until(stop: threading.Event) -> None:
    """glibc keeps what the first lists and a large search have freed, which can be 100 MiB each.

    Other C libraries have no such call.
    """
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim and not stop.wait(_TRIM_SECONDS):
        trim(0)
