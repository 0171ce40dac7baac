"""A second face for a module: all of its state, and another `forward` for each of PyG's layers.

A view shares the module's `__dict__`, so the two never differ in a parameter, a buffer, a hook or
their mode. Only what it hands out as its children is different: views of them.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator, MutableMapping
from types import MethodType
from typing import Any, TypeVar

import torch
from torch import nn

from unified.acceleration.serving import Server, is_layer

M = TypeVar("M", bound=nn.Module)
COMPILED = "it is inside a module that was compiled first: compile what accelerate returns"


def accelerate(model: M) -> M:
    """The same model, with each of PyG's layers that we have running on its form.

    It is called as `model` is, and shares all of its state. `model` itself stays on PyG.
    """
    if not isinstance(model, nn.Module):
        raise ValueError(f"accelerate needs a torch.nn.Module, got {type(model).__name__}")
    return _shown(model, {})


def left_to_pyg(fast: nn.Module) -> dict[str, str]:
    """Why each layer that PyG runs is not served, by its name in the model.

    These are the layers that can't be served, and those of which any call so far was not.
    """
    if not isinstance(fast, _View) and any(map(is_layer, fast.modules())):
        raise ValueError("left_to_pyg needs what accelerate returned, not the model itself")
    found, served = {}, set[nn.Module]()
    for name, part in fast.named_modules():
        if isinstance(part, _View) and part._server and part not in served:
            if why := COMPILED * ("_orig_mod" in name) or part._server.reason():
                found[name] = why
            else:
                served.update(part.modules())  # the layers inside it are never called
    return found


def _shown(module: Any, known: dict[int, tuple[nn.Module, Any]]) -> Any:
    """Its view; or itself, if it holds no layer."""
    if not isinstance(module, nn.Module) or isinstance(module, _View | torch.jit.ScriptModule):
        return module
    if id(module) not in known:
        view = module
        if any(map(is_layer, module.modules())):
            cls: Any = type(module)
            view = object.__new__(_view_class(cls))
            server = Server(module) if is_layer(module) else None
            held = {"__dict__": vars(module), "_original": module, "_known": known}
            for name, value in (held | {"_server": server}).items():
                object.__setattr__(view, name, value)
        known[id(module)] = module, view
    return known[id(module)][1]


def _unshown(value: Any) -> Any:
    return value._original if isinstance(value, _View) else value


class _Children(MutableMapping[str, Any]):
    def __init__(self, view: _View) -> None:
        self._held, self._known = vars(view)["_modules"], view._known

    def __getitem__(self, name: str) -> Any:
        return _shown(self._held[name], self._known)

    def __setitem__(self, name: str, module: Any) -> None:
        self._held[name] = _unshown(module)

    def __delitem__(self, name: str) -> None:
        del self._held[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._held)

    def __len__(self) -> int:
        return len(self._held)


class _View:
    __slots__ = ()
    _original: Any
    _known: dict[int, tuple[nn.Module, Any]]
    _server: Server | None

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        """A container makes a slice of itself by calling its own class."""
        return cls.__bases__[1](*arguments, **options)

    @property
    def _modules(self) -> _Children:
        return _Children(self)

    def __getattr__(self, name: str) -> Any:
        return _shown(getattr(self._original, name), self._known)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_modules":
            value = {key: _unshown(child) for key, child in value.items()}
        setattr(self._original, name, _unshown(value))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return accelerate, (self._original,)

    def _replicate_for_data_parallel(self) -> Any:
        return self._original._replicate_for_data_parallel()


class _Forward:
    def __init__(self, cls: type[nn.Module]) -> None:
        @functools.wraps(cls.forward)
        def served(view: Any, *arguments: Any, **options: Any) -> Any:
            y = view._server.run(arguments, options)
            return cls.forward(view, *arguments, **options) if y is None else y

        self._class, self._served = cls, served

    def __get__(self, view: Any, owner: type | None = None) -> Any:
        if view is None:  # torch.fx reads it from the class
            return self._class.forward
        own = vars(view).get("forward")  # PyG's Sequential writes one for each instance
        if own is None:
            return MethodType(self._served if view._server else self._class.forward, view)
        bound = inspect.ismethod(own) and own.__self__ is view._original
        return MethodType(own.__func__, view) if bound else own

    def __set__(self, view: Any, value: Any) -> None:
        """Having this puts it ahead of the instance's own."""
        vars(view)["forward"] = value


@functools.cache
def _view_class(cls: Any) -> Any:
    """It equals the module's own class, for a model that asks `type(layer) == GCNConv`."""
    same = {
        "__eq__": lambda own, other: other is own or other is cls,
        "__hash__": lambda _: hash(cls),
    }
    held = {"__slots__": ("_original", "_known", "_server"), "forward": _Forward(cls)}
    meta = type("ViewOf", (type(cls),), same)
    return meta(cls.__name__, (_View, cls), held | {"__module__": cls.__module__})
