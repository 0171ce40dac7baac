"""Noticing that a module's settings have changed since something was built from them."""

from __future__ import annotations

import inspect
import pickle
import random
from collections.abc import Callable, Container, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from unified.graph import Graph
from unified.kernels import modes

# What every module has; and what says how a layer's S is applied, not what it is.
TORCHS, APPLYING = {*vars(nn.Module()), "_compiled_call_impl"}, {"order", "backend"}
# A write through `.data` leaves no trace on a tensor, so one of up to this many bytes is read.
READ_WHOLE = 1 << 20
# How many objects deep, other than modules, attributes are followed.
DEPTH = 2


class Reads(TorchFunctionMode):
    """The tensors that torch is handed inside the block, by their ids."""

    def __init__(self) -> None:
        super().__init__()
        self.ids: set[int] = set()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        for given in (*args, *(kwargs or {}).values()):
            self.ids.update(map(id, given if isinstance(given, list | tuple) else [given]))
        return func(*args, **(kwargs or {}))


class Settings:
    """A snapshot of a module and its submodules, to compare with a later one.

    It holds their attributes, buffers and frozen parameters. A parameter that trains changes on
    every step, and counts only if its name is in `read`. Without `device_writes`, a tensor off
    the CPU counts as unchanged until it is replaced.
    """

    def __init__(
        self, module: nn.Module, read: Container[str] = (), device_writes: bool = True
    ) -> None:
        self.read, self._device_writes = read, device_writes
        self._held: list[Any] = []  # so that no later object is given the same id
        self.tracked = False  # whether a transform follows any of its tensors
        found = [self._exact(pair, DEPTH) for pair in _attributes(module, read)]
        self._text = repr(found)

    def _exact(self, value: Any, depth: int) -> Any:
        """A stand-in that prints in full, where arrays and tensors would be rounded and cut."""
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, dict):
            return self._exact(list(value.items()), depth)
        if isinstance(value, list | tuple):
            return [self._exact(one, depth) for one in value]
        if isinstance(value, np.ndarray):
            return value.shape, hash(value.tobytes())
        if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
            return None if isinstance(value, random.SystemRandom) else hash(pickle.dumps(value))
        self._held.append(value)
        if isinstance(value, Tensor):
            return self._tensor(value)
        if isinstance(value, Graph | type) or inspect.ismodule(value):
            return id(value)
        if depth and hasattr(value, "__dict__") and not inspect.isroutine(value):
            return repr(value), self._exact(vars(value), depth - 1)
        return value

    def _tensor(self, tensor: Tensor) -> Any:
        if modes.transformed() and modes.tracked(tensor):
            self.tracked = True
            return None
        if not (tensor.is_cpu or self._device_writes):
            return id(tensor)
        kind = tensor.requires_grad, tensor.dtype, tensor.shape
        with modes.outside_transforms():
            if tensor.is_cpu and tensor.layout == torch.strided and tensor.nbytes <= READ_WHOLE:
                flat = tensor.detach().resolve_conj().resolve_neg().flatten()
                packed = flat.clone(memory_format=torch.contiguous_format).view(torch.uint8)
                return kind, hash(packed.numpy().tobytes())
        return kind, id(tensor), None if tensor.is_inference() else tensor._version

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and self._text == other._text


def _attributes(module: nn.Module, read: Container[str]) -> Iterator[tuple[str, Any]]:
    for part in module.modules():
        yield "class", type(part)
        # Those of a user's classes too, which a notebook may change under its layers.
        for cls in type(part).__mro__:
            if cls.__module__.partition(".")[0] not in ("unified", "torch", "builtins"):
                yield from ((k, v) for k, v in vars(cls).items() if not k.startswith("__"))
        ignored = TORCHS | APPLYING if part is module else TORCHS
        yield from ((key, value) for key, value in vars(part).items() if key not in ignored)
    yield from module.named_buffers()
    for name, parameter in module.named_parameters():
        if name in read or not parameter.requires_grad:
            yield name, parameter
