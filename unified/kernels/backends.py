"""Choosing the back end that runs a kernel, and recording which ones ran."""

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


class CompileError(RuntimeError):
    """A kernel could not be compiled, and has written nothing. Its cause is the compiler's."""


@dataclass(eq=False)
class Use:
    """A record of the back ends that ran, and of why any of them stood in for another."""

    # The names of the back ends that ran, by type of device.
    ran: dict[str, set[str]] = field(default_factory=dict)
    notes: set[str] = field(default_factory=set)
    # A callback, which gets the arguments of each `run`.
    told: Callable[..., None] | None = None

    @property
    def names(self) -> set[str]:
        """The back ends that ran on the accelerator or, if none did, on the CPU.

        Beside an accelerator, the CPU only prepares the graph.
        """
        devices = self.ran.keys() - {"cpu"} or self.ran.keys()
        return {name for device in devices for name in self.ran[device]}

    @property
    def name(self) -> str:
        """Those names joined by "+", or "torch" if the work needed none of the kernels."""
        return "+".join(sorted(self.names)) or "torch"


# All threads share it, because a GPU's backward pass runs in a thread of its own.
_watching: list[Use] = []
# Why "auto" has turned to torch, by kernel and type of device.
_given_up: dict[tuple[str, str], str] = {}


def obstacle(name: str, device_type: str) -> str | None:
    """Say why this back end can't run on this type of device, or return None if it can."""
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
        return f"it can't start ({_last_line(error)})"
    return None


def _last_line(error: BaseException | None) -> str:
    """Return an error's type and last line. Compilers quote the source, and end with the fault."""
    line = str(error).strip().rpartition("\n")[2].strip()
    return f"{type(error).__name__}: {line[:200]}"


def _automatic(device_type: str) -> tuple[str, str]:
    """Return the back end that "auto" stands for, and a note if it is not the fastest."""
    fastest = FASTEST.get(device_type, "torch")
    if reason := obstacle(fastest, device_type):
        return "torch", f"the kernels ran on torch in place of {fastest}: {reason}"
    return fastest, ""


_chosen = functools.cache(_automatic)


@functools.cache
def load(name: str, device_type: str) -> ModuleType:
    """Import a back end's module, or raise a ValueError that says why it can't run."""
    if name == "auto":
        name = _automatic(device_type)[0]
    if reason := obstacle(name, device_type):
        raise ValueError(f"back end {name!r} can't run on {device_type}: {reason}")
    return importlib.import_module(f"unified.kernels.{name}_backend")


def fuses(kernel: str, backend: str, device_type: str) -> bool:
    """Say whether this back end runs that kernel in one launch, and not as a series of others."""
    name = _chosen(device_type)[0] if backend == "auto" else backend
    return kernel in load(name, device_type).FUSED


def run(kernel: str, backend: str, device_type: str, *arguments: Any) -> Any:
    """Call a back end's function. Under "auto", torch's stands in for one that won't compile."""
    name, note = backend, ""
    if backend == "auto":
        note = _given_up.get((kernel, device_type), "")
        name, note = ("torch", note) if note else _chosen(device_type)
    try:
        result = getattr(load(name, device_type), kernel)(*arguments)
    except CompileError as error:
        cause = f"{name} could not compile the {kernel} kernel ({_last_line(error.__cause__)})"
        if backend != "auto":
            raise CompileError(cause) from error.__cause__
        # Run it before noting anything: if the device itself is at fault, this fails too.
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
    """Record the kernels that run in the block, in `use` or in a new record."""
    use = use or Use()
    _watching.append(use)
    try:
        yield use
    finally:
        _watching.remove(use)
