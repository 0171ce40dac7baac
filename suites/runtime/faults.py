"""What can go wrong with a model, and saying where in the user's code it did."""

from __future__ import annotations

import contextlib
import signal
import site
import sysconfig
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType

from suites.core.messages import first_line
from suites.runtime import memory
from unified.graph.spectra import UnsuitableGraph
from unified.layer import TooLarge

OURS = ("unified", "baselines", "suites")
INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
# PyG writes a module for each layer's `propagate`, and names it so. Its file has a random ending.
GENERATED = ("_propagate", "_edge_updater")


class Unsuited(ValueError):
    """This model doesn't apply to this data: its row is skipped, with the message as the reason."""


class Broken(ValueError):
    """Code that is not ours raised while it was loaded or built: its row fails."""


class _Hint(str):
    """A note of ours on an error in the user's code."""


UNSUITED = (Unsuited, UnsuitableGraph, TooLarge)
# A user's code may also call sys.exit.
ANY = (Exception, SystemExit)


def is_users(module: str, file: str) -> bool:
    """Whether this module is neither ours, nor Python's, nor an installed library's."""
    known = module.partition(".")[0] in (*OURS, "torch", "torch_geometric")
    generated = module.endswith(GENERATED) and not Path(file).stem.endswith(GENERATED)
    return not (known or generated or file.startswith((*INSTALLED, "<frozen")))


def reason(error: BaseException) -> str:
    """The error on one line, with the last place in the user's code that it passed through.

    An order to stop is raised again: Ctrl-C inside compiled code comes out as another error, and
    Ray ends a worker with sys.exit.
    """
    cause: BaseException | None = error
    while cause := cause and (cause.__cause__ or cause.__context__):
        if isinstance(cause, KeyboardInterrupt):
            raise cause
    frames = list(traceback.walk_tb(error.__traceback__))
    handler = getattr(signal.getsignal(signal.SIGTERM), "__code__", None)
    if any(frame.f_code is handler for frame, _ in frames):
        raise error
    said = first_line(error)
    if isinstance(error, (*UNSUITED, Broken)):
        return said
    kind = "out of memory" if memory.ran_out(error) else type(error).__name__
    hints = [note for note in getattr(error, "__notes__", ()) if isinstance(note, _Hint)]
    return "; ".join([(f"{kind}: {said}" if said else kind) + _place(frames), *hints])


def _place(frames: list[tuple[FrameType, int]]) -> str:
    for frame, line in reversed(frames):
        if is_users(frame.f_globals.get("__name__", ""), file := frame.f_code.co_filename):
            return f" ({Path(file).name}, line {line})"
    return ""


@contextlib.contextmanager
def ignored() -> Iterator[None]:
    """For trying a layer where it need not work. An order to stop still gets through."""
    try:
        yield
    except ANY as error:
        reason(error)


@contextlib.contextmanager
def blamed(what: str) -> Iterator[None]:
    """An error in the block becomes `Broken`, with `what` ahead of its reason."""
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
