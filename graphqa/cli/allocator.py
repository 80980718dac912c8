"""Settings of the allocator and the garbage collector. They hold for the whole process."""

import atexit
import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's malloc.h


def keep_freed_memory() -> None:
    """Lets the next step reuse the last one's memory.

    By default glibc hands large blocks back to the system, and each step then pays again for every
    page it touches.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 128 << 20)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def collect_rarely() -> None:
    """torch and transformers make a million objects as they load, and none is garbage.

    By default the collector walks them again and again, and once more at exit. Training keeps the
    default, since a cycle there may hold large tensors.
    """
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
