"""Views of a module, which have all of its state and another `forward` for each of PyG's layers.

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
    """Return the same model, with each of PyG's layers that we have running on its form.

    It is called as `model` is, and shares all of its state. `model` itself stays on PyG.
    """
    if not isinstance(model, nn.Module):
        raise ValueError(f"accelerate needs a torch.nn.Module, got {type(model).__name__}")
    return _view_of(model, {})


def left_to_pyg(fast: nn.Module) -> dict[str, str]:
    """Say why each layer that PyG runs is not served, by its name in the model.

    These are the layers that can't be served, and those of which any call so far was not.
    """
    if not isinstance(fast, _View) and any(map(is_layer, fast.modules())):
        raise ValueError("left_to_pyg needs what accelerate returned, not the model itself")
    reasons, served = {}, set[nn.Module]()
    for name, part in fast.named_modules():
        if isinstance(part, _View) and part._server and part not in served:
            why = COMPILED if "_orig_mod" in name else part._server.reason()
            if why:
                reasons[name] = why
            else:
                served.update(part.modules())  # the layers inside it are never called
    return reasons


def _view_of(module: Any, known: dict[int, tuple[nn.Module, Any]]) -> Any:
    """Return the module's view, or the module itself if it holds no layer."""
    if not isinstance(module, nn.Module) or isinstance(module, _View | torch.jit.ScriptModule):
        return module
    if id(module) not in known:
        view = module
        if any(map(is_layer, module.modules())):
            cls: Any = type(module)
            view = object.__new__(_view_class(cls))
            server = Server(module) if is_layer(module) else None
            attributes = {"__dict__": vars(module), "_original": module, "_known": known}
            for name, value in (attributes | {"_server": server}).items():
                object.__setattr__(view, name, value)
        known[id(module)] = module, view
    return known[id(module)][1]


def _original_of(value: Any) -> Any:
    return value._original if isinstance(value, _View) else value


class _Children(MutableMapping[str, Any]):
    def __init__(self, view: _View) -> None:
        self._held, self._known = vars(view)["_modules"], view._known

    def __getitem__(self, name: str) -> Any:
        return _view_of(self._held[name], self._known)

    def __setitem__(self, name: str, module: Any) -> None:
        self._held[name] = _original_of(module)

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
        """Make a plain module, since a container slices itself by calling its own class."""
        return cls.__bases__[1](*arguments, **options)

    @property
    def _modules(self) -> _Children:
        return _Children(self)

    def __getattr__(self, name: str) -> Any:
        return _view_of(getattr(self._original, name), self._known)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_modules":
            value = {key: _original_of(child) for key, child in value.items()}
        setattr(self._original, name, _original_of(value))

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
        instance_forward = vars(view).get(
            "forward"
        )  # PyG's Sequential writes one for each instance
        if instance_forward is None:
            return MethodType(self._served if view._server else self._class.forward, view)
        bound = inspect.ismethod(instance_forward) and instance_forward.__self__ is view._original
        return MethodType(instance_forward.__func__, view) if bound else instance_forward

    def __set__(self, view: Any, value: Any) -> None:
        """Store an instance's own `forward`. With this method, the descriptor is read first."""
        vars(view)["forward"] = value


@functools.cache
def _view_class(cls: Any) -> Any:
    """Return the class of a view. It equals `cls`, for a model that asks `type(layer) == cls`."""
    equality = {
        "__eq__": lambda self, other: other is self or other is cls,
        "__hash__": lambda _: hash(cls),
    }
    namespace = {"__slots__": ("_original", "_known", "_server"), "forward": _Forward(cls)}
    meta = type("ViewOf", (type(cls),), equality)
    return meta(cls.__name__, (_View, cls), namespace | {"__module__": cls.__module__})
