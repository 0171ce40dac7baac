"""Running work in another process, so that a crash there fails that work alone.

A user's layer can end its process with a segmentation fault or `os._exit`, and a failed assert on
a GPU makes every later CUDA call of its process fail. So `run`, `relate` and `assess` all give such
work to a `Worker`. On Linux, workers are forked from a server that has imported the libraries once
and has run nothing, so a new one takes milliseconds.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, MutableMapping
from multiprocessing.connection import Connection
from types import ModuleType
from typing import Any, Self, TypeVar

Result = TypeVar("Result")

PRELOADED = ["suites.execute.executor", "torch_geometric.nn"]
# A worker that is told to end may flush its files for so long, and is then killed.
STOP_SECONDS = 5
# glibc would give a step's freed tensors back to the system, and fault them in again in the next
# step. With these variables, a worker keeps up to 256 MiB of them, in blocks of up to 32 MiB.
ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(256 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}

# In a worker, this is its end of the pipe.
_to_parent: Connection
_retired = False


class Crashed(Exception):
    """The worker's process ended in the middle of its work."""


def prepare() -> str:
    """Start the server, which imports the libraries meanwhile. Return how workers are started."""
    if sys.platform != "linux":
        return "spawn"
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(PRELOADED)
    # Python would otherwise put the working folder first, where a user's module may hide ours.
    path = os.pathsep.join(entry or str(os.curdir) for entry in sys.path)
    variables = {name: os.environ.get(name, value) for name, value in ALLOCATOR.items()}
    variables |= {"PYTHONPATH": path, "PYTHONSAFEPATH": "1"}
    try:
        with contextlib.ExitStack() as replacements:
            for name, value in variables.items():
                replacements.enter_context(_replaced(os.environ, name, value))
            forkserver.ensure_running()
    except OSError:  # TMPDIR is too long for a socket, or the server is that of a parent process
        return "spawn"
    return "forkserver"


@contextlib.contextmanager
def _replaced(mapping: MutableMapping[str, Any], key: str, value: Any) -> Iterator[None]:
    before = mapping.get(key)
    mapping[key] = value
    try:
        yield
    finally:
        if before is None:
            del mapping[key]
        else:
            mapping[key] = before


def send(event: object) -> None:
    """From inside a worker, hand an event to the caller of `Worker.events`."""
    _to_parent.send(("event", event))


def retire() -> None:
    """From inside a worker, ask that the next work get a new process."""
    global _retired
    _retired = True


class Worker:
    """One process at a time, which is kept as long as the work has the same `owner`.

    So a process holds the modules of one layer only, and that layer's trials share its start.
    """

    def __init__(self) -> None:
        self._process: Any = None
        self._owner: Hashable = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def serves(self, owner: Hashable) -> bool:
        """Say whether a process is running that has already worked for this owner."""
        return self._process is not None and self._owner == owner and self._process.is_alive()

    def call(self, owner: Hashable, work: Callable[..., Result], *arguments: Any) -> Result:
        """Return what `work` returns in the worker, or raise what it raises, or `Crashed`."""
        (result,) = self.events(owner, _send_result, work, *arguments)
        return result

    def events(self, owner: Hashable, work: Callable[..., None], *arguments: Any) -> Iterator[Any]:
        """Yield all that `work` passes to `send`, as it runs in the worker."""
        if not self.serves(owner):
            self.close()
            self._start(owner)
        try:
            with contextlib.suppress(ConnectionError):  # reading will say why
                self._pipe.send((work, arguments))
            tag, content = self._receive()
            while tag == "event":
                yield content
                tag, content = self._receive()
        except BaseException:  # Ctrl-C, or a caller that has stopped listening
            self._process.kill()
            self.close()
            raise
        if tag == "error":
            raise content
        if tag == "retired":
            self.close()

    def close(self) -> None:
        if self._process is None:
            return
        process, self._process = self._process, None
        self._pipe.close()
        process.join(STOP_SECONDS)
        process.kill()
        process.join()

    def _start(self, owner: Hashable) -> None:
        context: Any = multiprocessing.get_context(prepare())
        self._pipe, far_end = context.Pipe()
        process = context.Process(target=_serve, args=(far_end, dict(os.environ), sys.path))
        # multiprocessing would run the caller's script again, and lets no pool's worker have one.
        with (
            _replaced(sys.modules, "__main__", ModuleType("__main__")),
            _replaced(context.current_process()._config, "daemon", False),
            far_end,
        ):
            process.start()
        self._process, self._owner = process, owner

    def _receive(self) -> tuple[str, Any]:
        # A process that the layer started may hold the pipe open after the worker has died.
        multiprocessing.connection.wait([self._pipe, self._process.sentinel])
        with contextlib.suppress(EOFError, OSError):
            if self._pipe.poll():
                return self._pipe.recv()
        self._process.join()
        raise Crashed(_ending(self._process.exitcode))


def _ending(status: int) -> str:
    if status >= 0:
        return f"it ended its process, with status {status}"
    cause = ", perhaps for lack of memory" if -status == signal.SIGKILL else ""
    return f"its process crashed ({signal.strsignal(-status)}{cause})"


def _send_result(work: Callable[..., Any], *arguments: Any) -> None:
    send(work(*arguments))


def _serve(pipe: Connection, environment: dict[str, str], path: list[str]) -> None:
    """Do the work that comes down the pipe, until it closes.

    The caller sends its environment and path, since the server may be older than those.
    """
    global _to_parent
    _to_parent, sys.path[:] = pipe, path
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and ends the worker
    threading.Thread(target=_end_with_parent, daemon=True).start()

    from suites.runtime import dependencies

    dependencies.watch()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            work, arguments = pipe.recv()
            try:
                work(*arguments)
            except (Exception, KeyboardInterrupt) as error:
                pipe.send(("error", error))
            else:
                pipe.send(("retired" if _retired else "done", None))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
