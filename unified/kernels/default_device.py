"""Running a user's code, which was most likely written and tried on the CPU, on another device."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode


def making_on(device: torch.device) -> contextlib.AbstractContextManager[None]:
    """Return a context in which a tensor made without a device, as `torch.eye(n)` is, gets this."""
    if torch.compiler.is_compiling() and device.type == "cpu":
        return contextlib.nullcontext()
    return (
        contextlib.nullcontext()
        if device == torch.get_default_device()
        else _default_device(device)
    )


@contextlib.contextmanager
def _default_device(device: torch.device) -> Iterator[None]:
    with device, _SeededDraws(device):
        yield


class _SeededDraws(TorchFunctionMode):
    """Draws a generator's numbers on its own device, the only one it can use, and moves them."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        draws = function in (torch.rand, torch.randn, torch.randint, torch.randperm)
        if draws and kwargs.get("generator") is not None and kwargs.get("device") is None:
            drawn = function(*args, **kwargs | {"device": kwargs["generator"].device})
            return drawn.to(self._device)
        return function(*args, **kwargs)
