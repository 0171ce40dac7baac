"""Telling when a kept S or operator must be built again, because what it read has changed."""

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

_patching = threading.RLock()


class _Part(NamedTuple):
    """An attribute of a module, as a `Variable` is one of other things."""

    owner: weakref.ref[Any]
    name: str

    def value(self) -> Any:
        module = self.owner()
        return None if module is None else attribute(module, self.name)


@dataclass
class _History:
    """Of a place that builds write to, such as a counter or an object with a cache inside.

    Their own writes must not count, or two builds would make each other stale for ever.
    """

    contents: Description
    changes: int = 0

    def changes_up_to(self, contents: Description) -> int:
        """How often something other than a build has changed it, if it now holds this."""
        if contents != self.contents:
            self.contents, self.changes = contents, self.changes + 1
        return self.changes


# By the place's owner, and then by its name.
_histories: weakref.WeakKeyDictionary[Any, dict[str, _History]] = weakref.WeakKeyDictionary()


class Watch:
    """The attributes of a module, and the variables outside it, that a build has read."""

    def __init__(self) -> None:
        self.attributes: list[Attribute] = []
        self.variables: list[Variable] = []
        self.mentioned: set[str] = set()
        self._written: list[tuple[Variable | _Part, _History, int]] = []

    def add_written(self, place: Variable | _Part, before: Description, after: Description) -> None:
        """Watch a place that the build itself has changed."""
        if (owner := place.owner()) is not None:
            history = _histories.setdefault(owner, {}).setdefault(place.name, _History(before))
            self._written.append((place, history, history.changes_up_to(before)))
            history.contents = after

    def start(self, module: nn.Module | None = None) -> None:
        self._before = self._snapshots(module)
        self._copies = [
            (tensor, as_bytes(tensor).clone())
            for snapshot in self._before
            for tensor in snapshot.on_device
        ]

    def changed(self, module: nn.Module | None = None) -> bool:
        if self._snapshots(module) != self._before:
            return True
        for place, history, changes in self._written:
            if history.changes_up_to(Snapshot(owner=module).describe(place.value())) != changes:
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
    """Not while a CUDA graph is recorded or rehearsed. Its replay runs no Python anyway."""
    if device.type != "cuda":
        return True
    return not (torch.cuda.is_current_stream_capturing() or torch.cuda.get_sync_debug_mode())


class _Variables:
    """Variables with the contents that they had when they were first found."""

    def __init__(self, finder: Finder, describe: Callable[[Any], Description]) -> None:
        self._finder, self._describe = finder, describe
        self._first: dict[Variable, Description] = {}

    def follow(self, value: Any) -> None:
        for variable in self._finder.behind(value):
            if variable not in self._first:
                self._first[variable] = self._describe(variable.value())

    def add_to(self, watch: Watch) -> None:
        watch.mentioned = self._finder.mentioned
        for variable, before in self._first.items():
            after = self._describe(variable.value())
            if after == before:
                watch.variables.append(variable)
            else:
                watch.add_written(variable, before, after)


@contextlib.contextmanager
def watching_function(function: Callable[..., Any]) -> Iterator[Watch]:
    """After the block, which calls the function, the watch is on the variables that it names."""
    watch, variables = Watch(), _Variables(Finder([function]), Snapshot().describe)
    variables.follow(function)
    yield watch
    variables.add_to(watch)
    watch.start()


@contextlib.contextmanager
def watching_module(module: nn.Module) -> Iterator[Watch]:
    """After the block, the watch is on all that it read through the module and its submodules."""
    parts = {id(part): (path, part, dict(vars(part))) for path, part in module.named_modules()}
    classes = {type(part) for part in module.modules()}
    watch, describe = Watch(), Snapshot(owner=module).describe
    finder = Finder(type(module).__mro__, excluded=list(module.modules()))
    variables = _Variables(finder, describe)
    first: dict[tuple[int, str], Description] = {}

    def note(part: nn.Module, name: str) -> None:
        new = id(part) in parts and (id(part), name) not in first
        if new and name not in TORCHS and not name.startswith("__"):
            first[id(part), name] = describe(attribute(part, name))
            variables.follow(attribute(part, name))

    with _on_each_read(classes, note):
        yield watch
    for (key, name), before in first.items():
        path, part, held = parts[key]
        after = describe(attribute(part, name))
        if after != before:
            watch.add_written(_Part(weakref.ref(part), name), before, after)
        elif held.get(name) is vars(part).get(name):  # or else it was assigned, and only then read
            watch.attributes.append((path, name))
    variables.add_to(watch)
    watch.start(module)


@contextlib.contextmanager
def _on_each_read(classes: set[Any], note: Callable[[Any, str], None]) -> Iterator[None]:
    """Python has no hook for the reads of one object, so its class has one during the block."""

    def noting(usual: Any) -> Any:
        def get(instance: Any, name: str) -> Any:
            note(instance, name)
            return usual(instance, name)

        return get

    with _patching, contextlib.ExitStack() as patches:
        for cls in classes:
            if own := vars(cls).get("__getattribute__"):
                patches.callback(setattr, cls, "__getattribute__", own)
            else:
                patches.callback(delattr, cls, "__getattribute__")
            cls.__getattribute__ = noting(cls.__getattribute__)
        yield
