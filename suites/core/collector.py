"""Keeping Python's garbage collector away from the million objects of the libraries.

It would walk them again and again as they are imported, and once more at the exit. That is a third
of a short command.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
from collections.abc import Iterator

_ours = False


def own_process() -> None:
    """Say that this process is one command. A program that calls us keeps its collector."""
    global _ours
    _ours = True
    atexit.register(gc.freeze)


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
