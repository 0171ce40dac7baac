"""Snapshots of values and of a module's settings, to compare with later ones."""

from __future__ import annotations

import contextlib
import functools
import inspect
import logging
import pickle
import random
import zlib
from collections.abc import Collection, Iterable
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, is_tensor, nn

from unified.changes.variables import CONTAINERS, SCALARS, attributes_of
from unified.kernels import modes

# A submodule's path, and the name of one of its attributes.
Attribute = tuple[str, str]
# A flat list that changes whenever the value that it describes does.
Description = list[Any]

# The dicts in which a module holds what is not among its plain attributes.
STORES = ("_parameters", "_buffers", "_modules")
# The attributes that torch gives every module, which say nothing of what it computes.
TORCHS = {*vars(nn.Module()), "_compiled_call_impl"} - {"training", *STORES}
GENERATORS = np.random.Generator, np.random.RandomState, random.Random, torch.Generator
# These are known by their identity. They hold no setting, or `variables.Finder` looks inside them.
OPAQUE = ModuleType, type, property, logging.Logger
PYG_STORAGE = "torch_geometric.data.storage"
# A layer's public attributes that count only if its code reads them.
UNWATCHED = ("training", "order", "backend")


class Snapshot:
    """A record of some values' contents, to any depth. Equal contents give equal snapshots.

    A write through `.data` leaves no trace on a tensor, so every number on the CPU is read. Reading
    a tensor on another device would wait for it, so those are listed in `on_device` instead.
    """

    def __init__(
        self,
        values: Iterable[Any] = (),
        owner: nn.Module | None = None,
        mentioned: Collection[str] | None = None,
    ) -> None:
        """Describe each of the values.

        The submodules of `owner` are not entered, and its Θ and bias may change in training.

        A PyG `Data` can be large. Given the names that the code has `mentioned`, its other tensors
        are not read, and are known by their identity and version.
        """
        self._mentioned = mentioned
        self.tracked = False  # whether a transform follows any of its tensors
        self.on_device: list[Tensor] = []
        self._kept_alive: list[Any] = []  # so that no later object is given the same id
        self._module_ids: set[int] = set()
        self._trained_ids: set[int] = set()
        if owner is not None:
            self._module_ids = {id(module) for module in owner.modules()}
            # S reads Θ and the bias only for their type and device.
            for name in ("weight", "bias"):
                parameter = owner._parameters.get(name)
                if parameter is not None and parameter.requires_grad:
                    self._trained_ids.add(id(parameter))
        self._descriptions = [self.describe(value) for value in values]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self._descriptions == other._descriptions

    def describe(self, value: Any, deep: bool = True) -> Description:
        """Return a list that changes with the value. Objects and tensors are read if `deep`."""
        description: Description = []
        pending = [value]
        entered: dict[int, tuple[int, Any]] = {}
        while pending:
            value = pending.pop()
            if isinstance(value, SCALARS):
                description.append(value)
            elif id(value) in entered:
                description.append(("again", entered[id(value)][0]))
            else:
                # The value is held too, so that no temporary object passes its id on to another.
                entered[id(value)] = len(entered), value
                summary, children = self._split(value, deep)
                description.append(summary)
                pending += children
        return description

    def _split(self, value: Any, deep: bool) -> tuple[Any, Iterable[Any]]:
        """Return a comparable summary of the value itself, and the values that it holds."""
        if isinstance(value, Tensor):
            return self._summarise_tensor(value, deep), ()
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            return value.shape, value.flat
        if isinstance(value, np.ndarray):
            return (value.shape, value.dtype.str, _checksum(value)), ()
        if isinstance(value, dict):
            return len(value), [list(value), list(value.values()), *attributes_of(value).values()]
        if isinstance(value, CONTAINERS):
            subclass_attributes = attributes_of(value).values()
            if set(map(type, value)).issubset(SCALARS):  # this is far quicker on a long list
                return list(value), subclass_attributes
            return len(value), [*value, *subclass_attributes]
        if isinstance(value, GENERATORS):
            return self._summarise_generator(value), ()
        if inspect.ismethod(value):
            return "method", [value.__func__, value.__self__]
        if isinstance(value, functools.partial):
            return "partial", [value.func, value.args, value.keywords]
        if inspect.isfunction(value):
            return (id(value), value.__code__), vars(value).values()
        if id(value) in self._module_ids or inspect.isroutine(value) or isinstance(value, OPAQUE):
            return id(value), ()
        if isinstance(getattr(type(value), "fingerprint", None), property):
            return value.fingerprint, ()  # it is a `Graph`, whose attributes are mostly a cache
        if not deep:
            return repr(value), ()
        if self._mentioned is not None and type(value).__module__ == PYG_STORAGE:
            unread = {k: v for k, v in value.items() if k not in self._mentioned and is_tensor(v)}
            read = [v for k, v in value.items() if k not in unread]
            return self.describe(unread, deep=False), read
        attributes = attributes_of(value)
        if attributes and not _is_pandas(value):
            return id(type(value)), [attributes]
        return _pickle_checksum(value) or repr(value), ()

    def _summarise_generator(self, generator: Any) -> Any:
        """Know a generator by its identity, because its draws are no change of setting."""
        return id(generator)

    def _summarise_tensor(self, tensor: Tensor, deep: bool) -> Any:
        if id(tensor) in self._trained_ids:
            return None
        if modes.transformed() and modes.tracked(tensor):
            self.tracked = True
            return None
        self._kept_alive.append(tensor)
        if nn.parameter.is_lazy(tensor):
            return id(tensor)
        version = None if tensor.is_inference() else tensor._version
        if not deep or tensor.is_nested or tensor.is_quantized or tensor.is_meta:
            return id(tensor), version
        with modes.outside_transforms():
            values = _stored_values(tensor.detach())
            if not tensor.is_cpu:
                self.on_device.append(values)
                return id(tensor), version, tensor.requires_grad, values.data_ptr()
            checksum = _checksum(as_bytes(values).numpy())
        pattern = None if tensor.layout == torch.strided else (id(tensor), version)
        return tensor.requires_grad, tensor.shape, tensor.dtype, pattern, checksum


class Settings(Snapshot):
    """A snapshot of a module's public attributes, its buffers, and the attributes in `read`.

    Only the attributes in `read` are followed into other objects.

    With `host` it records what Python changes on the host, which a CUDA graph would not replay. A
    generator's state then counts too, and neither a parameter nor a tensor off the CPU counts as
    changed until it is replaced.
    """

    def __init__(
        self,
        module: nn.Module,
        read: Collection[Attribute] = (),
        host: bool = False,
        mentioned: Collection[str] | None = None,
    ) -> None:
        self._host = host
        submodules = dict(module.named_modules())
        values = (attribute(submodules[path], name) for path, name in read if path in submodules)
        super().__init__(values, module, mentioned)
        public = {k: v for k, v in vars(module).items() if k[0] != "_" and k not in UNWATCHED}
        public |= dict(module.named_buffers())
        self._descriptions.append(self.describe(public, deep=False))

    def _summarise_generator(self, generator: Any) -> Any:
        if not self._host:
            return id(generator)
        if not isinstance(generator, torch.Generator):
            return _pickle_checksum(generator)
        if generator.device.type == "cpu":
            return _checksum(generator.get_state().numpy())
        return id(generator)

    def _summarise_tensor(self, tensor: Tensor, deep: bool) -> Any:
        if self._host and tensor.requires_grad and tensor.is_leaf:
            return None
        if self._host and not tensor.is_cpu:
            self._kept_alive.append(tensor)
            return id(tensor)
        return super()._summarise_tensor(tensor, deep)


def attribute(module: nn.Module, name: str) -> Any:
    """Look up an attribute without running any of the module's code. A missing one is None."""
    for store in [vars(module), *(vars(module)[store] for store in STORES)]:
        if name in store:
            return store[name]
    return getattr(type(module), name, None)


def every_attribute(module: nn.Module) -> list[Attribute]:
    """List the attributes of a module and of its submodules, apart from torch's own."""
    return [
        (path, name)
        for path, submodule in module.named_modules()
        for name in [*vars(submodule), *submodule._parameters, *submodule._buffers]
        if name not in TORCHS and name not in STORES
    ]


def as_bytes(tensor: Tensor) -> Tensor:
    """View a tensor as bytes, so that a NaN equals itself and NumPy can hold any type."""
    flat = tensor.resolve_conj().resolve_neg().reshape(-1)
    if flat.stride(0) != 1:
        flat = flat.clone(memory_format=torch.contiguous_format)
    return flat.view(torch.uint8)


def _stored_values(tensor: Tensor) -> Tensor:
    if tensor.layout == torch.strided:
        return tensor
    return tensor._values() if tensor.layout == torch.sparse_coo else tensor.values()


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _is_pandas(value: Any) -> bool:
    """Say whether it is one of pandas' objects, whose attributes don't show their numbers."""
    return type(value).__module__.partition(".")[0] == "pandas"


def _pickle_checksum(value: Any) -> int | None:
    """Return a checksum of contents that lie in slots or in C, or None if pickling fails."""
    with contextlib.suppress(Exception):
        return zlib.crc32(pickle.dumps(value))
    return None
