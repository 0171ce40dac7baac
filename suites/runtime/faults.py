"""What can go wrong with a model, and saying where in the user's code it did."""

from __future__ import annotations

import contextlib
import signal
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

from suites.core.messages import first_line
from suites.runtime import memory
from suites.runtime.provenance import is_users
from unified.graph.spectra import UnsuitableGraph
from unified.layer import TooLarge


class Unsuited(ValueError):
    """This model doesn't apply to this data: its row is skipped, with the message as the reason."""


class Broken(ValueError):
    """Code that is not ours raised while it was loaded or built: its row fails."""


class _Hint(str):
    """A note of ours on an error in the user's code."""


UNSUITED = (Unsuited, UnsuitableGraph, TooLarge)
# A user's code may also call sys.exit.
ANY = (Exception, SystemExit)
# A reason begins with these words, in place of the error's name, if memory ran out.
OUT_OF_MEMORY = "out of memory"


def reason(error: BaseException) -> str:
    """Return the error on one line, with the last place in the user's code that it passed through.

    An order to stop is raised again: Ctrl-C inside compiled code comes out as another error, and
    Ray ends a worker with sys.exit.
    """
    frames = list(traceback.walk_tb(error.__traceback__))
    _raise_order_to_stop(error, frames)
    message = first_line(error)
    if isinstance(error, (*UNSUITED, Broken)):
        return message
    name = OUT_OF_MEMORY if memory.ran_out(error) else type(error).__name__
    summary = f"{name}: {message}" if message else name
    hints = [note for note in getattr(error, "__notes__", ()) if isinstance(note, _Hint)]
    return "; ".join([summary + _place(frames), *hints])


def _raise_order_to_stop(error: BaseException, frames: list[tuple[FrameType, int]]) -> None:
    cause = error.__cause__ or error.__context__
    while cause:
        if isinstance(cause, KeyboardInterrupt):
            raise cause
        cause = cause.__cause__ or cause.__context__
    handler = getattr(signal.getsignal(signal.SIGTERM), "__code__", None)
    if any(frame.f_code is handler for frame, _ in frames):
        raise error


def _place(frames: list[tuple[FrameType, int]]) -> str:
    for frame, line in reversed(frames):
        file = frame.f_code.co_filename
        if is_users(frame.f_globals.get("__name__", ""), file):
            return f" ({Path(file).name}, line {line})"
    return ""


@contextlib.contextmanager
def ignored() -> Iterator[None]:
    """Ignore the errors of a layer that need not work here. An order to stop still gets through."""
    try:
        yield
    except ANY as error:
        reason(error)


@contextlib.contextmanager
def blamed(what: str) -> Iterator[None]:
    """Turn an error in the block into `Broken`, with `what` ahead of its reason."""
    try:
        yield
    except (*UNSUITED, Broken):
        raise
    except ANY as error:
        raise Broken(f"{what}: {reason(error)}") from error


@contextlib.contextmanager
def hinted(hint: str) -> Iterator[None]:
    """Add this hint, if there is one, to the `reason` of an error in the block."""
    try:
        yield
    except Exception as error:
        if hint and not memory.ran_out(error):
            error.add_note(_Hint(hint))
        raise
