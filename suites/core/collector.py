"""Keeping Python's garbage collector away from the million objects of the libraries.

It would walk them again and again as they are imported, and once more at the exit. That is a third
of a short command.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
import os
import sys
from collections.abc import Iterator

_ours = False


def own_process() -> None:
    """Say that this process is one command. A program that calls us keeps its collector."""
    global _ours
    _ours = True
    atexit.register(_leave)


def _leave() -> None:
    """Triton's bindings would list all that is left as leaks, after Python has said its last."""
    gc.collect()
    gc.freeze()
    with contextlib.suppress(OSError, ValueError, AttributeError):  # it is closed, or there is none
        sys.stderr.flush()
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """For slow imports. What exists at the end of the block is never collected."""
    if not (_ours and gc.isenabled()):
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
