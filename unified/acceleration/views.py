"""Views of a module, which have all of its state, and run its `MessagePassing` layers deferred.

A view shares the module's `__dict__`, so the two never differ in a parameter, a buffer, a hook or
their mode. What it hands out as its children are views of them.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator, MutableMapping
from types import MethodType
from typing import Any, TypeVar

import torch
from torch import nn

from unified.acceleration import layer_views, pyg_functions
from unified.acceleration.context import Context
from unified.acceleration.promises import Promise

M = TypeVar("M", bound=nn.Module)
UNSEEN = (
    "its forward has not been called through the accelerated model: it is unused so far, compiled, "
    "or reached in another way than as a submodule"
)


def accelerate(model: M) -> M:
    """Return the same model, with the weighted sums of its PyG layers as sparse products.

    It is called as `model` is, and shares all of its state. `model` itself stays on PyG.
    """
    return model if isinstance(model, _View) else view_of(model, Context())


def left_to_pyg(fast: nn.Module) -> dict[str, str]:
    """Say what was not fused in the calls so far, and what stopped it, by the name of the layer.

    A graph that is too small to gain is no reason to be listed.
    """
    if not isinstance(fast, _View):
        if layers_of(fast):
            raise ValueError("left_to_pyg needs what accelerate returned, not the model itself")
        return {}
    known = fast._family.context.reasons
    layers = ((name, layer) for name, layer in fast.named_modules() if _is_layer(layer))
    reasons = {name: known.get(id(original_of(layer)), UNSEEN) for name, layer in layers}
    return {name: reason for name, reason in reasons.items() if reason}


def has_fused(fast: Any) -> bool:
    """Say whether any aggregation of an accelerated model has been fused so far."""
    return isinstance(fast, _View) and fast._family.context.has_fused


def layers_of(model: nn.Module) -> list[nn.Module]:
    return [part for part in model.modules() if _is_layer(part)]


def view_of(model: Any, context: Context) -> Any:
    """Return a view of the model whose layers share this context."""
    if not isinstance(model, nn.Module):
        raise ValueError(f"expected a torch.nn.Module, got {type(model).__name__}")
    return _Family(context).view_of(model)


def original_of(value: Any) -> Any:
    """Return the module that this is a view of, or else the value itself."""
    return value._original if isinstance(value, _View) else value


def _is_layer(module: nn.Module) -> bool:
    from torch_geometric.nn import MessagePassing

    return isinstance(module, MessagePassing)


def _needs_view(module: nn.Module) -> bool:
    from torch_geometric.nn import Aggregation

    return any(_is_layer(part) or isinstance(part, Aggregation) for part in module.modules())


class _Family:
    """The views of one model's modules."""

    def __init__(self, context: Context) -> None:
        self.context = context
        # Each module is kept beside its view, so that no later object gets its id.
        self._known: dict[int, tuple[nn.Module, Any]] = {}

    def view_of(self, module: Any) -> Any:
        """Return the module's view, or the module itself if it holds no layer."""
        module = original_of(module)
        if id(module) in self._known:
            return self._known[id(module)][1]
        if not isinstance(module, nn.Module) or isinstance(module, torch.jit.ScriptModule):
            return module
        view = module
        if _needs_view(module):
            view = object.__new__(_view_class(type(module), _is_layer(module)))  # type: ignore[arg-type]
            attributes = {"__dict__": vars(module), "_original": module, "_family": self}
            for name, value in attributes.items():
                object.__setattr__(view, name, value)
        self._known[id(module)] = module, view
        return view


class _Children(MutableMapping[str, Any]):
    def __init__(self, view: _View) -> None:
        self._held, self._family = vars(view)["_modules"], view._family

    def __getitem__(self, name: str) -> Any:
        return self._family.view_of(self._held[name])

    def __setitem__(self, name: str, module: Any) -> None:
        self._held[name] = original_of(module)

    def __delitem__(self, name: str) -> None:
        del self._held[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._held)

    def __len__(self) -> int:
        return len(self._held)

    def items(self) -> Any:
        """Return a dict's items, which can be reversed."""
        return {name: self[name] for name in self._held}.items()


class _View:
    __slots__ = ()
    _original: Any
    _family: _Family

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        """Make a plain module, since a container slices itself by calling its own class."""
        return cls.__bases__[-1](*arguments, **options)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """The module's own class, from which a parametrisation derives its new one."""
        return type(self._original)

    @property
    def _modules(self) -> _Children:
        return _Children(self)

    def __getattr__(self, name: str) -> Any:
        return self._family.view_of(getattr(self._original, name))

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_modules":
            value = {key: original_of(child) for key, child in value.items()}
        elif isinstance(value, Promise) and not value.is_used:
            value = value.built("storing it")  # a layer may keep it, to differentiate by it
        setattr(self._original, name, original_of(value))

    def __eq__(self, other: object) -> bool:
        """A view equals its module, so that a hook can look either up in a dict."""
        return original_of(other) is self._original

    def __hash__(self) -> int:
        return hash(self._original)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return accelerate, (self._original,)

    def __prepare_scriptable__(self) -> Any:
        return self._original

    def _replicate_for_data_parallel(self) -> Any:
        return self._original._replicate_for_data_parallel()


class _Method:
    """One of the module's methods, bound to the view. It may be the instance's own.

    PyG gives an instance its own `forward` in `Sequential`, and its own `propagate` to explain it.
    """

    def __init__(self, cls: type, name: str, opens_deferral: bool) -> None:
        self._class, self._name, self._opens_deferral = cls, name, opens_deferral

    def __get__(self, view: Any, owner: type | None = None) -> Any:
        if view is None:  # torch.fx reads it from the class
            return getattr(self._class, self._name)
        method = getattr(view._original, self._name)
        if torch.compiler.is_compiling():  # the compiler fuses PyG's code in its own way
            return method
        if not (inspect.ismethod(method) and method.__self__ is view._original):
            return method
        return MethodType(_for_views(method.__func__, self._opens_deferral), view)

    def __set__(self, view: Any, value: Any) -> None:
        """Store an instance's own method. With `__set__`, a descriptor is read before that."""
        vars(view)[self._name] = value


@functools.lru_cache(1024)
def _for_views(function: Any, opens_deferral: bool) -> Any:
    if not opens_deferral:
        return pyg_functions.with_replacements(function)

    @functools.wraps(function)
    def forward(view: Any, *arguments: Any, **options: Any) -> Any:
        return layer_views.call(view, function, *arguments, **options)

    return forward


@functools.cache
def _view_class(cls: Any, is_layer: bool) -> Any:
    """Return the class of a view. It equals `cls`, which also gets any attribute set on it."""
    equality = {
        "__eq__": lambda self, other: other is self or other is cls,
        "__hash__": lambda _: hash(cls),
        "__setattr__": lambda self, name, value: setattr(cls, name, value),
    }
    names = [
        name for name in dir(cls) if pyg_functions.calls_any(inspect.getattr_static(cls, name))
    ]
    names += ["forward", "propagate"] if is_layer else ["forward"]
    methods = {name: _Method(cls, name, is_layer and name == "forward") for name in names}
    namespace = {"__slots__": ("_original", "_family"), "__module__": cls.__module__, **methods}
    bases = (_View, layer_views.LayerView, cls) if is_layer else (_View, cls)
    return type("ViewOf", (type(cls),), equality)(cls.__name__, bases, namespace)
