"""Which back end runs a kernel."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
from types import ModuleType

BACKENDS = ("torch", "numba", "triton")


def obstacle(name: str, device_type: str) -> str | None:
    """Why this back end can't run on this kind of device, or None if it can."""
    if name not in BACKENDS:
        return f"the choices are auto, {', '.join(BACKENDS)}"
    if importlib.util.find_spec(name) is None:
        return f"it is not installed (pip install {name})"
    if name == "numba" and device_type != "cpu":
        return "it runs on the CPU only"
    if name == "triton" and os.environ.get("TRITON_INTERPRET") != "1":
        if device_type != "cuda":
            return "it needs a CUDA device, or TRITON_INTERPRET=1"
        try:  # it compiles its launcher here, and needs a C compiler and Python's headers
            importlib.import_module("triton.runtime").driver.active.get_current_device()
        except Exception as error:
            return f"it can't start ({error})"
    return None


@functools.cache
def load(name: str, device_type: str) -> ModuleType:
    if name == "auto":
        fastest = {"cpu": "numba", "cuda": "triton"}.get(device_type, "torch")
        name = "torch" if obstacle(fastest, device_type) else fastest
    if reason := obstacle(name, device_type):
        raise ValueError(f"back end {name!r} can't run on {device_type}: {reason}")
    return importlib.import_module(f"unified.kernels.{name}_backend")
