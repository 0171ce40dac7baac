"""Tensors that have a shape and a type at once, and values only when something needs them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

_PROPERTIES = ("shape", "ndim", "dtype", "device", "layout", "requires_grad")
_FLAGS = ("is_cpu", "is_cuda", "is_meta", "is_nested", "is_sparse")
_METHODS = ("size", "dim", "numel", "__len__", "is_floating_point", "element_size")
# These read no values.
METADATA = {
    *(getattr(Tensor, name).__get__ for name in (*_PROPERTIES, *_FLAGS)),
    *(getattr(Tensor, name) for name in _METHODS),
    torch.is_floating_point,
    torch.numel,
}
# These read only the shape, the type and the device of their argument at this position.
SHAPE_ALONE = {
    **dict.fromkeys(("new_zeros", "new_ones", "new_empty", "new_full"), 0),
    **dict.fromkeys(("zeros_like", "ones_like", "full_like"), 0),
    **dict.fromkeys(("to", "type_as", "expand_as", "view_as"), 1),
}


class Lazy(Tensor):
    """A tensor that is built by the first operation that needs it, and is that value from then on.

    A subclass says how in `_build`.
    """

    _value: Tensor | None = None

    @classmethod
    def shaped(cls, shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Self:
        return Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=device)

    @property
    def is_built(self) -> bool:
        return self._value is not None

    def built(self, cause: str = "") -> Tensor:
        """Return its values. `cause` names the operation that needs them."""
        if self._value is None:
            self._value = self._build(cause)
        return self._value

    def _build(self, cause: str) -> Tensor:
        raise NotImplementedError

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return call_on_values(function, args, kwargs or {})

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        """Serve compiled code, which passes `__torch_function__` by."""

        def value_of(lazy: Lazy) -> Tensor:
            # This runs below autograd, which has to see the value being built for its later uses.
            with torch.overrides.enable_reentrant_dispatch():
                return lazy.built("compiled code").detach()

        args, kwargs = tree_map_only(Lazy, value_of, (args, kwargs))
        return function(*args, **(kwargs or {}))


def values_of(tree: Any, cause: str) -> Any:
    """Return the arguments or results with each lazy tensor built."""
    return tree_map_only(Lazy, lambda lazy: lazy.built(cause), tree)


def call_on_values(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Call a function as if no tensor were lazy. None is built only to be asked for its shape."""
    if function in METADATA and args and isinstance(args[0], Lazy) and not args[0].is_built:
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **kwargs)
    position = SHAPE_ALONE.get(name_of(function), len(args))
    if position < len(args) and isinstance(like := args[position], Lazy) and not like.is_built:
        blank = torch.empty((), dtype=like.dtype, device=like.device).expand(like.shape)
        args = *args[:position], blank, *args[position + 1 :]
    args, kwargs = values_of((args, kwargs), name_of(function))
    return function(*args, **kwargs)


def name_of(function: Any) -> str:
    """Return the name of a function, or of the property whose getter it is."""
    name = getattr(function, "__name__", str(function))
    return function.__self__.__name__ if name in ("__get__", "__set__") else name
