"""Which back end runs a kernel."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

BACKENDS = ("torch", "numba", "triton")
FASTEST = {"cpu": "numba", "cuda": "triton"}


class Uncompiled(RuntimeError):
    """A kernel could not be compiled, and has written nothing. Its cause is the compiler's."""


@dataclass(eq=False)
class Use:
    """The back ends that ran, and why any of them stood in for another."""

    # By kind of device.
    ran: dict[str, set[str]] = field(default_factory=dict)
    notes: set[str] = field(default_factory=set)
    # It gets the arguments of each `run`.
    told: Callable[..., None] | None = None

    @property
    def names(self) -> set[str]:
        """Those that ran on the accelerator, if any did: the CPU then only prepared the graph."""
        devices = self.ran.keys() - {"cpu"} or self.ran.keys()
        return {name for device in devices for name in self.ran[device]}

    @property
    def name(self) -> str:
        """Work that needs none of the kernels is torch's own."""
        return "+".join(sorted(self.names)) or "torch"


# Not for each thread: a GPU's backward pass runs in a thread of its own.
_watching: list[Use] = []
# By kernel and kind of device: why "auto" has turned to torch.
_given_up: dict[tuple[str, str], str] = {}


def obstacle(name: str, device_type: str) -> str | None:
    """Why this back end can't run on this kind of device, or None if it can."""
    if name not in BACKENDS:
        return f"the choices are auto, {', '.join(BACKENDS)}"
    if importlib.util.find_spec(name) is None:
        return f"it is not installed (pip install {name})"
    if name == "numba" and device_type != "cpu":
        return "it runs on the CPU only"
    compiled = name == "triton" and os.environ.get("TRITON_INTERPRET") != "1"
    if compiled and device_type != "cuda":
        return "it needs a CUDA device, or TRITON_INTERPRET=1"
    try:
        if compiled:  # it builds its launcher here, and needs a C compiler and Python's headers
            importlib.import_module("unified.kernels.triton_cache").make_writable()
            importlib.import_module("triton.runtime").driver.active.get_current_device()
        importlib.import_module(f"unified.kernels.{name}_backend")
    except Exception as error:
        return f"it can't start ({_gist(error)})"
    return None


def _gist(error: BaseException | None) -> str:
    """Compilers quote the source first, and end with what is wrong."""
    return f"{type(error).__name__}: {str(error).strip().rpartition(chr(10))[2].strip()[:200]}"


def _automatic(device_type: str) -> tuple[str, str]:
    """The back end, and a note if it is not the fastest."""
    fastest = FASTEST.get(device_type, "torch")
    if reason := obstacle(fastest, device_type):
        return "torch", f"the kernels ran on torch in place of {fastest}: {reason}"
    return fastest, ""


_chosen = functools.cache(_automatic)


def named(backend: str, device_type: str) -> str:
    return _chosen(device_type)[0] if backend == "auto" else backend


@functools.cache
def load(name: str, device_type: str) -> ModuleType:
    if name == "auto":
        name = _automatic(device_type)[0]
    if reason := obstacle(name, device_type):
        raise ValueError(f"back end {name!r} can't run on {device_type}: {reason}")
    return importlib.import_module(f"unified.kernels.{name}_backend")


def run(kernel: str, backend: str, device_type: str, *arguments: Any) -> Any:
    """Call a back end's function. Under "auto", torch's stands in for one that won't compile."""
    name, note = backend, ""
    if backend == "auto":
        note = _given_up.get((kernel, device_type), "")
        name, note = ("torch", note) if note else _chosen(device_type)
    try:
        result = getattr(load(name, device_type), kernel)(*arguments)
    except Uncompiled as error:
        cause = f"{name} could not compile the {kernel} kernel ({_gist(error.__cause__)})"
        if backend != "auto":
            raise Uncompiled(cause) from error.__cause__
        # First, because a device that is itself at fault fails here too.
        name, result = "torch", getattr(load("torch", device_type), kernel)(*arguments)
        note = _given_up[kernel, device_type] = f"{cause}, so it ran on torch"
        warnings.warn(note, RuntimeWarning, stacklevel=2)
    for use in _watching:
        use.ran.setdefault(device_type, set()).add(name)
        if note:
            use.notes.add(note)
        if use.told:
            use.told(kernel, backend, device_type, *arguments)
    return result


@contextlib.contextmanager
def watched(use: Use | None = None) -> Iterator[Use]:
    _watching.append(use := use or Use())
    try:
        yield use
    finally:
        _watching.remove(use)
