"""Noticing that a module's settings have changed since something was built from them."""

from __future__ import annotations

import contextlib
import inspect
import math
import pickle
import random
import threading
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unified.graph import Graph
from unified.kernels import modes

# A submodule's path, and the name of one of its attributes.
Attribute = tuple[str, str]

STORES = ("_parameters", "_buffers", "_modules")
# What every module has, and says nothing of what it computes.
TORCHS = {*vars(nn.Module()), "_compiled_call_impl"} - {"training", *STORES}
# A write through `.data` leaves no trace on a tensor, so one of up to this many bytes is read.
READ_WHOLE = 1 << 20
# The most items that are looked at inside one attribute. This is done on every call.
ITEMS = 128
GENERATORS = np.random.Generator, np.random.RandomState, random.Random
_patching = threading.RLock()


class Settings:
    """A snapshot to compare with a later one: public attributes, buffers, and all that is `read`.

    Only those last are followed into other objects. With `host`, generators count too, and a
    tensor off the CPU counts as unchanged until it is replaced.
    """

    def __init__(
        self, module: nn.Module, read: Collection[Attribute] = (), host: bool = False
    ) -> None:
        self.read, self._host = read, host
        self.tracked = False  # whether a transform follows any of its tensors
        self._held: list[Any] = []  # so that no later object is given the same id
        # Θ and the bias change on every step. S reads them for their type and device.
        own = (module._parameters.get(name) for name in ("weight", "bias"))
        self._training = {id(one) for one in own if one is not None and one.requires_grad}
        unwatched = ("training", "order", "backend")
        public = {k: v for k, v in vars(module).items() if k[0] != "_" and k not in unwatched}
        self._items = math.inf
        found = [self._exact({**public, **dict(module.named_buffers())}, deep=False)]
        parts = dict(module.named_modules())
        found += [self.of(parts[path], name) for path, name in read if path in parts]
        self._text = repr(found)

    def of(self, module: nn.Module, name: str) -> str:
        """One attribute, found without running any of the module's code."""
        stores = [vars(module), *(vars(module)[store] for store in STORES)]
        holder = next((store for store in stores if name in store), None)
        self._items = ITEMS
        value = getattr(type(module), name, None) if holder is None else holder[name]
        return repr(self._exact(value, deep=True))

    def _exact(self, value: Any, deep: bool) -> Any:
        """A stand-in that prints in full, where arrays and tensors would be rounded and cut."""
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, Tensor):
            return self._tensor(value, deep)
        if isinstance(value, np.ndarray) and (not deep or value.nbytes <= READ_WHOLE):
            return value.shape, hash(value.tobytes())
        if isinstance(value, dict | list | tuple | set | np.ndarray):
            if isinstance(value, np.ndarray) or len(value) > self._items:
                self._held.append(value)
                return id(value), len(value)
            self._items -= len(value)
            if isinstance(value, dict):
                return [(key, self._exact(one, deep)) for key, one in value.items()]
            return [self._exact(one, deep) for one in value]
        if isinstance(value, Graph):
            return value.fingerprint
        if self._host and isinstance(value, GENERATORS) and type(value) is not random.SystemRandom:
            return hash(pickle.dumps(value))
        if self._host and isinstance(value, torch.Generator) and value.device.type == "cpu":
            return self._exact(value.get_state().numpy(), deep)
        if inspect.isroutine(value) or isinstance(value, nn.Module):
            return id(value)
        plain = not (inspect.ismodule(value) or isinstance(value, type))
        if deep and plain and getattr(value, "__dict__", None) and self._items:
            self._items -= 1
            return [(key, self._exact(one, deep)) for key, one in vars(value).items()]
        return value

    def _tensor(self, tensor: Tensor, deep: bool) -> Any:
        if id(tensor) in self._training or (self._host and tensor.requires_grad and tensor.is_leaf):
            return None
        if modes.transformed() and modes.tracked(tensor):
            self.tracked = True
            return None
        self._held.append(tensor)
        if nn.parameter.is_lazy(tensor) or (self._host and not tensor.is_cpu):
            return id(tensor)
        version = None if tensor.is_inference() else tensor._version
        if not deep or tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
            return id(tensor), version
        with modes.outside_transforms():
            if not tensor.is_cpu or tensor.nbytes > READ_WHOLE:
                return id(tensor), version, tensor.requires_grad, tensor.data_ptr()
            narrow = tensor.is_floating_point() and tensor.element_size() < 4  # not all are NumPy's
            values = (tensor.float() if narrow else tensor).numpy(force=True)
        return tensor.requires_grad, values.shape, hash(values.tobytes())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Settings) and self._text == other._text


def every_attribute(module: nn.Module) -> list[Attribute]:
    return [
        (path, name)
        for path, part in module.named_modules()
        for name in [*vars(part), *part._parameters, *part._buffers]
        if name not in TORCHS and name not in STORES
    ]


@contextlib.contextmanager
def reads_of(module: nn.Module) -> Iterator[list[Attribute]]:
    """After the block, the attributes that it read from the module and its submodules.

    Those that it changed itself are left out: they are its notes, not its settings.
    """
    parts = {id(part): (path, part, dict(vars(part))) for path, part in module.named_modules()}
    looker, first, found = Settings(module), dict[tuple[int, str], str](), list[Attribute]()

    def noting(usual: Any) -> Any:
        def get(part: nn.Module, name: str) -> Any:
            new = id(part) in parts and (id(part), name) not in first
            if new and name not in TORCHS and not name.startswith("__"):
                first[id(part), name] = looker.of(part, name)
            return usual(part, name)

        return get

    # Python has no hook for the reads of one object, so their classes have one for this moment.
    with _patching, contextlib.ExitStack() as patches:
        for cls in {type(part) for _, part, _ in parts.values()}:
            if own := vars(cls).get("__getattribute__"):
                patches.callback(setattr, cls, "__getattribute__", own)
            else:
                patches.callback(delattr, cls, "__getattribute__")
            cls.__getattribute__ = noting(cls.__getattribute__)
        yield found
    for (key, name), seen in first.items():
        path, part, before = parts[key]
        if looker.of(part, name) == seen and before.get(name) is vars(part).get(name):
            found.append((path, name))
