"""A setting of the C allocator that suits tensors."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # glibc's malloc.h


def keep_freed_memory() -> None:
    """Lets the next step reuse the last one's memory.

    By default glibc hands large blocks back to the system, and each step then pays again for every
    page it touches. The setting holds for the whole process, so only the command line makes it.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 128 << 20)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
