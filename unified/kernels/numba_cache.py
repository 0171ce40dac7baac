"""Compiling with Numba, whether or not there is a folder in which to keep the result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """Return the function under `njit`, cached on disk if Numba finds a folder that it can write.

    It tries NUMBA_CACHE_DIR, the install and the user's cache. Where all are read-only, each
    process compiles the function for itself.
    """
    try:
        return njit(cache=True, nogil=True, **options)(function)
    except RuntimeError:
        return njit(nogil=True, **options)(function)
