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
Description = list[Any]

STORES = ("_parameters", "_buffers", "_modules")
# What every module has, and says nothing of what it computes.
TORCHS = {*vars(nn.Module()), "_compiled_call_impl"} - {"training", *STORES}
GENERATORS = np.random.Generator, np.random.RandomState, random.Random, torch.Generator
# Whoever reads these is followed into them by `unified.changes.variables`, or reads no setting there.
OPAQUE = ModuleType, type, property, logging.Logger
PYG_STORAGE = "torch_geometric.data.storage"


class Snapshot:
    """The contents of some values, to any depth. Two snapshots are equal if those are.

    A write through `.data` leaves no trace on a tensor, so every number on the CPU is read. Reading
    a tensor on another device would wait for it, so those are listed in `on_device` instead.
    """

    def __init__(
        self,
        values: Iterable[Any] = (),
        owner: nn.Module | None = None,
        mentioned: Collection[str] | None = None,
    ) -> None:
        """The submodules of `owner` are not entered, and its Θ and bias may change in training.

        A PyG `Data` can be large. Given the names that the code has `mentioned`, its other tensors
        are not read, and are known by their identity and version.
        """
        self._mentioned = mentioned
        self.tracked = False  # whether a transform follows any of its tensors
        self.on_device: list[Tensor] = []
        self._held: list[Any] = []  # so that no later object is given the same id
        self._parts = {id(part) for part in owner.modules()} if owner is not None else set()
        # S reads Θ and the bias for their type and device.
        own = [owner._parameters.get(n) for n in ("weight", "bias")] if owner is not None else []
        self._training = {id(one) for one in own if one is not None and one.requires_grad}
        self._descriptions = [self.describe(value) for value in values]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self._descriptions == other._descriptions

    def describe(self, value: Any, deep: bool = True) -> Description:
        """A list that changes with the value. Only if `deep` are objects and tensors entered."""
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
                # With the value, so that no temporary object passes its id on to another.
                entered[id(value)] = len(entered), value
                summary, parts = self._split(value, deep)
                description.append(summary)
                pending += parts
        return description

    def _split(self, value: Any, deep: bool) -> tuple[Any, Iterable[Any]]:
        """What can be compared of the value itself, and the values that it holds."""
        if isinstance(value, Tensor):
            return self._tensor(value, deep), ()
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            return value.shape, value.flat
        if isinstance(value, np.ndarray):
            return (value.shape, value.dtype.str, _checksum(value)), ()
        if isinstance(value, dict):
            return len(value), [list(value), list(value.values()), *attributes_of(value).values()]
        if isinstance(value, CONTAINERS):
            own = attributes_of(value).values()  # of a subclass
            plain = set(map(type, value)).issubset(SCALARS)  # this is far quicker on a long list
            return (list(value), own) if plain else (len(value), [*value, *own])
        if isinstance(value, GENERATORS):
            return self._generator(value), ()
        if inspect.ismethod(value):
            return "method", [value.__func__, value.__self__]
        if isinstance(value, functools.partial):
            return "partial", [value.func, value.args, value.keywords]
        if inspect.isfunction(value):
            return (id(value), value.__code__), vars(value).values()
        if id(value) in self._parts or inspect.isroutine(value) or isinstance(value, OPAQUE):
            return id(value), ()
        if isinstance(getattr(type(value), "fingerprint", None), property):
            return value.fingerprint, ()  # of a `Graph`, whose attributes are mostly a cache
        if not deep:
            return repr(value), ()
        if self._mentioned is not None and type(value).__module__ == PYG_STORAGE:
            unread = {k: v for k, v in value.items() if k not in self._mentioned and is_tensor(v)}
            return self.describe(unread, deep=False), [
                v for k, v in value.items() if k not in unread
            ]
        attributes = attributes_of(value)
        if attributes and not _is_table(value):
            return id(type(value)), [attributes]
        return _pickled(value) or repr(value), ()

    def _generator(self, generator: Any) -> Any:
        """Its draws are no change of setting."""
        return id(generator)

    def _tensor(self, tensor: Tensor, deep: bool) -> Any:
        if id(tensor) in self._training:
            return None
        if modes.transformed() and modes.tracked(tensor):
            self.tracked = True
            return None
        self._held.append(tensor)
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
    """A snapshot of a module's public attributes and buffers, and of all that is `read`.

    Only those last are followed into other objects. With `host`, generators count too, and neither
    a parameter nor a tensor off the CPU counts as changed until it is replaced.
    """

    def __init__(
        self,
        module: nn.Module,
        read: Collection[Attribute] = (),
        host: bool = False,
        mentioned: Collection[str] | None = None,
    ) -> None:
        self._host = host
        parts = dict(module.named_modules())
        values = (attribute(parts[path], name) for path, name in read if path in parts)
        super().__init__(values, module, mentioned)
        unwatched = ("training", "order", "backend")
        public = {k: v for k, v in vars(module).items() if k[0] != "_" and k not in unwatched}
        public |= dict(module.named_buffers())
        self._descriptions.append(self.describe(public, deep=False))

    def _generator(self, generator: Any) -> Any:
        on_cpu = not isinstance(generator, torch.Generator) or generator.device.type == "cpu"
        if not (self._host and on_cpu):
            return id(generator)
        if isinstance(generator, torch.Generator):
            return _checksum(generator.get_state().numpy())
        return _pickled(generator)

    def _tensor(self, tensor: Tensor, deep: bool) -> Any:
        if self._host and tensor.requires_grad and tensor.is_leaf:
            return None
        if self._host and not tensor.is_cpu:
            self._held.append(tensor)
            return id(tensor)
        return super()._tensor(tensor, deep)


def attribute(module: nn.Module, name: str) -> Any:
    """One attribute, found without running any of the module's code."""
    for store in [vars(module), *(vars(module)[store] for store in STORES)]:
        if name in store:
            return store[name]
    return getattr(type(module), name, None)


def every_attribute(module: nn.Module) -> list[Attribute]:
    return [
        (path, name)
        for path, part in module.named_modules()
        for name in [*vars(part), *part._parameters, *part._buffers]
        if name not in TORCHS and name not in STORES
    ]


def as_bytes(tensor: Tensor) -> Tensor:
    """Its bits, by which a NaN equals itself, and which NumPy can hold whatever their type."""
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


def _is_table(value: Any) -> bool:
    """Whether it is one of pandas' objects, whose attributes don't show their numbers."""
    return type(value).__module__.partition(".")[0] == "pandas"


def _pickled(value: Any) -> int | None:
    """A checksum of an object that keeps its contents in slots or in C, if it can be pickled."""
    with contextlib.suppress(Exception):
        return zlib.crc32(pickle.dumps(value))
    return None
