"""Telling when a cached S or operator must be built again, because what it read has changed."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import nn

from unified.changes.snapshots import (
    TORCHS,
    Attribute,
    Description,
    Settings,
    Snapshot,
    as_bytes,
    attribute,
)
from unified.changes.variables import Finder, Variable

_patch_lock = threading.RLock()


class _ModuleAttribute(NamedTuple):
    """An attribute of an `nn.Module`, with the interface of a `Variable`."""

    owner: weakref.ref[Any]
    name: str

    def value(self) -> Any:
        module = self.owner()
        return None if module is None else attribute(module, self.name)


@dataclass
class _History:
    """The changes to a place that builds write to, such as a counter or an object with a cache.

    The builds' own writes must not count, or two builds would make each other stale for ever.
    """

    contents: Description
    changes: int = 0

    def changes_up_to(self, contents: Description) -> int:
        """Record what it holds now, and return how often anything but a build has changed it."""
        if contents != self.contents:
            self.contents, self.changes = contents, self.changes + 1
        return self.changes


# The keys are the place's owner, and then its name.
_histories: weakref.WeakKeyDictionary[Any, dict[str, _History]] = weakref.WeakKeyDictionary()


class Watch:
    """The attributes of a module, and the variables outside it, that a build has read."""

    def __init__(self) -> None:
        self.attributes: list[Attribute] = []
        self.variables: list[Variable] = []
        self.mentioned: set[str] = set()
        self._written: list[tuple[Variable | _ModuleAttribute, _History, int]] = []

    def add_written(
        self, place: Variable | _ModuleAttribute, before: Description, after: Description
    ) -> None:
        """Watch a place that the build itself has changed."""
        owner = place.owner()
        if owner is not None:
            history = _histories.setdefault(owner, {}).setdefault(place.name, _History(before))
            self._written.append((place, history, history.changes_up_to(before)))
            history.contents = after

    def start(self, module: nn.Module | None = None) -> None:
        """Record what everything that is watched holds now."""
        self._before = self._snapshots(module)
        self._copies = [
            (tensor, as_bytes(tensor).clone())
            for snapshot in self._before
            for tensor in snapshot.on_device
        ]

    def changed(self, module: nn.Module | None = None) -> bool:
        """Say whether anything that is watched has changed since `start`."""
        if self._snapshots(module) != self._before:
            return True
        for place, history, changes in self._written:
            contents = Snapshot(owner=module).describe(place.value())
            if history.changes_up_to(contents) != changes:
                return True
        return any(
            _may_wait_for(tensor.device) and not torch.equal(as_bytes(tensor), copy)
            for tensor, copy in self._copies
        )

    def _snapshots(self, module: nn.Module | None) -> list[Snapshot]:
        values = (variable.value() for variable in self.variables)
        outside = Snapshot(values, module, self.mentioned)
        if module is None:
            return [outside]
        return [outside, Settings(module, self.attributes, mentioned=self.mentioned)]


def _may_wait_for(device: torch.device) -> bool:
    """Say whether the host may wait for the device to compare a tensor.

    It may not while a CUDA graph is recorded or rehearsed. A replay runs no Python anyway.
    """
    if device.type != "cuda":
        return True
    return not (torch.cuda.is_current_stream_capturing() or torch.cuda.get_sync_debug_mode())


class _FoundVariables:
    """The variables that a build may read, each with the contents it had when it was found."""

    def __init__(self, finder: Finder, describe: Callable[[Any], Description]) -> None:
        self._finder, self._describe = finder, describe
        self._initial: dict[Variable, Description] = {}

    def follow(self, value: Any) -> None:
        for variable in self._finder.behind(value):
            if variable not in self._initial:
                self._initial[variable] = self._describe(variable.value())

    def add_to(self, watch: Watch) -> None:
        watch.mentioned = self._finder.mentioned
        for variable, before in self._initial.items():
            after = self._describe(variable.value())
            if after == before:
                watch.variables.append(variable)
            else:
                watch.add_written(variable, before, after)


@contextlib.contextmanager
def watching_function(function: Callable[..., Any]) -> Iterator[Watch]:
    """Yield a watch on the variables that the function names. The block must call the function.

    The watch starts when the block ends.
    """
    watch = Watch()
    variables = _FoundVariables(Finder([function]), Snapshot().describe)
    variables.follow(function)
    yield watch
    variables.add_to(watch)
    watch.start()


@contextlib.contextmanager
def watching_module(module: nn.Module) -> Iterator[Watch]:
    """Yield a watch on all that the block reads through the module and its submodules.

    The watch starts when the block ends.
    """
    # By each submodule's id: its path, itself, and the attributes that it had before the block.
    submodules = {
        id(submodule): (path, submodule, dict(vars(submodule)))
        for path, submodule in module.named_modules()
    }
    watch = Watch()
    describe = Snapshot(owner=module).describe
    finder = Finder(type(module).__mro__, excluded=list(module.modules()))
    variables = _FoundVariables(finder, describe)
    at_first_read: dict[tuple[int, str], Description] = {}

    def record_read(submodule: nn.Module, name: str) -> None:
        is_first = id(submodule) in submodules and (id(submodule), name) not in at_first_read
        if is_first and name not in TORCHS and not name.startswith("__"):
            value = attribute(submodule, name)
            at_first_read[id(submodule), name] = describe(value)
            variables.follow(value)

    with _on_each_read({type(submodule) for submodule in module.modules()}, record_read):
        yield watch
    for (submodule_id, name), before in at_first_read.items():
        path, submodule, original = submodules[submodule_id]
        after = describe(attribute(submodule, name))
        if after != before:
            watch.add_written(_ModuleAttribute(weakref.ref(submodule), name), before, after)
        # An attribute that the block assigned, and only then read, is no input to it.
        elif original.get(name) is vars(submodule).get(name):
            watch.attributes.append((path, name))
    variables.add_to(watch)
    watch.start(module)


@contextlib.contextmanager
def _on_each_read(classes: set[Any], callback: Callable[[Any, str], None]) -> Iterator[None]:
    """Call `callback(instance, name)` for each attribute of these classes that the block reads.

    Python has no hook for the reads of one object, so its whole class is patched.
    """

    def with_callback(getattribute: Any) -> Any:
        def patched(instance: Any, name: str) -> Any:
            callback(instance, name)
            return getattribute(instance, name)

        return patched

    with _patch_lock, contextlib.ExitStack() as patches:
        for cls in classes:
            if original := vars(cls).get("__getattribute__"):
                patches.callback(setattr, cls, "__getattribute__", original)
            else:
                patches.callback(delattr, cls, "__getattribute__")
            cls.__getattribute__ = with_callback(cls.__getattribute__)
        yield
