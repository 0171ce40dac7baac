"""The mode that is active during one call of a layer, and sees each of its operations."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from unified.acceleration import lazy, rules
from unified.acceleration.context import Context
from unified.acceleration.promises import Promise
from unified.acceleration.steps import Steps
from unified.kernels import modes

current: contextvars.ContextVar[Deferral | None] = contextvars.ContextVar("deferral", default=None)


class Deferral(TorchFunctionMode):
    """While it is active, gathers become promises and operations on those follow the `RULES`.

    It also watches for writes to the tensors that a promise depends on, and builds it first.
    """

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.steps = Steps(context)

    def run(self, forward: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        """Call `forward`. No promise is in its result, and any that it has stored is built."""
        token = current.set(self)
        try:
            with self:
                result = forward(*arguments, **options)
        finally:
            current.reset(token)
        if type(result) is not Tensor and any(type(x) is Promise for x in tree_leaves(result)):
            result = lazy.values_of(result, "returning it")
        for propagation in self.steps.propagations:
            for promise in propagation.open_promises():
                promise.built("storing it")
        return result

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result = None
        if function is _own_work:
            return args[0](*args[1:], **kwargs)
        if (written := _written(function, args, kwargs)) is not None:
            self._before_write(written)
        elif Promise in types:
            result = rules.apply(function, args, kwargs)
        elif function is functional.linear and not kwargs:
            result = self.steps.linear(*args)
        if result is not None:
            return result
        if Promise in types:
            return Promise.__torch_function__(function, types, args, kwargs)
        return function(*args, **kwargs)

    def unwatched(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call one of the `steps`, with this mode switched off for its own operations."""
        dispatch: Any = torch.overrides.handle_torch_function
        return dispatch(_own_work, (), method, *arguments, **options)

    def _before_write(self, written: Any) -> None:
        if self.steps.propagations:
            tensors = [leaf for leaf in tree_leaves(written) if isinstance(leaf, Tensor)]
            values = lazy.values_of(tensors, "a write in place")
            storages = set(map(modes.storage_of, values))
            for propagation in self.steps.propagations:
                propagation.before_write(storages)


def _own_work() -> None:
    """Stand for one of the steps, which reach the mode as an operation does."""


def _written(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Return the arguments that an operation may write to, or None if it only reads."""
    if kwargs.get("out") is not None:
        return kwargs["out"]
    if kwargs.get("inplace") or _writes_to_its_first(function):
        return args[0] if args else kwargs
    return None


@functools.lru_cache(4096)
def _writes_to_its_first(function: Any) -> bool:
    """Say whether it works in place, or hands out its memory to NumPy, whose writes go unseen."""
    name = getattr(function, "__name__", "").partition(".")[0]
    if name.startswith("__"):
        return name in ("__setitem__", "__set__", "__array__") or (
            name.startswith("__i") and hasattr(Tensor, "__" + name[3:])
        )
    return name.endswith("_") or name == "numpy"
