"""Compiling a kernel with Numba, and starting it on torch's threads."""

# Numba fills `config` at run time.
# mypy: disable-error-code="attr-defined"
from __future__ import annotations

import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numba.core.errors import NumbaError
from torch import Tensor

from unified.kernels import forks
from unified.kernels.backends import CompileError
from unified.kernels.numba_cache import compiled

Array = np.ndarray

# Starting Numba's pool resets the thread count of the OpenMP runtime that it shares with torch.
_torch_threads = torch.get_num_threads()
numba.get_num_threads()
torch.set_num_threads(_torch_threads)
# Numba's fallback pool aborts the process when two threads enter it at once.
_pool_lock = threading.Lock()
_this_thread = threading.local()


class Kernel(NamedTuple):
    """One function, compiled with threads and without."""

    threaded: Any
    serial: Any  # for a forked process


def kernel(function: Callable[..., None]) -> Kernel:
    """Compile a function both ways, each on its first call."""
    # Numba's cache goes by a function's name, whatever its options, so the copy gets another.
    serial = FunctionType(function.__code__, function.__globals__)
    serial.__qualname__ = f"{function.__qualname__}_serial"
    threaded = compiled(function, parallel=True, error_model="numpy")
    return Kernel(threaded, compiled(serial, error_model="numpy"))


def call(function: Any, *arguments: Any) -> Any:
    """Call a compiled function, and raise `CompileError` if it can't be compiled."""
    try:
        return function(*arguments)
    except (NumbaError, RuntimeError) as error:  # LLVM raises the second; the kernels raise none
        raise CompileError from error


def threads() -> int:
    return min(torch.get_num_threads(), numba.config.NUMBA_NUM_THREADS)


def launch(function: Kernel, *arguments: Any) -> None:
    """Run a kernel on as many threads as torch has, or serially in a fork that has lost them."""
    if forks.threads_lost:
        return call(function.serial, *arguments)
    forks.expect_threads()
    with _pool_lock:
        # Numba keeps a count for each thread. To set it takes longer than a small kernel.
        count = threads()
        if getattr(_this_thread, "threads", 0) != count:
            numba.set_num_threads(count)
            _this_thread.threads = count
        return call(function.threaded, *arguments)


def array(tensor: Tensor) -> Array:
    """Return a flat NumPy view of a contiguous tensor."""
    return (tensor.detach() if torch.is_grad_enabled() else tensor).numpy().ravel()


def numbers(like: Tensor, *values: float) -> Array:
    """Return these numbers as an array in the float type of `like`."""
    return np.array(values, np.float32 if like.dtype == torch.float32 else np.float64)
