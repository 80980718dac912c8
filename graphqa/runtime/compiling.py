"""Loops that numba compiles."""

from typing import Any

from numba import njit


def compiled(function: Any) -> Any:
    """Compiled on first use, without the GIL, and cached on disk where that can be written."""
    try:
        return njit(function, cache=True, nogil=True, error_model="numpy")
    except RuntimeError:  # the package and the home folder are both read-only
        return njit(function, nogil=True, error_model="numpy")


def inlined(function: Any) -> Any:
    """For a small callee. A real call counts a reference to every array that it is passed."""
    return njit(function, nogil=True, error_model="numpy", forceinline=True)
