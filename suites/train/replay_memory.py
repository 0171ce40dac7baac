"""The memory that a CUDA graph uses and does not own."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from unified.kernels import backends

# The norms update these, though their schemas don't say so.
STATISTICS = ("running_mean", "running_var")


class BorrowedMemory(TorchDispatchMode):
    """A dispatch mode that keeps alive every older tensor that a capture reads or writes.

    A CUDA graph keeps only their addresses. If a cache dropped one, as PyG's `cached=True` does
    when it meets another graph, a replay would read whatever was put there next.
    """

    only_observes = True

    def __init__(self) -> None:
        super().__init__()
        self._held: dict[int, Any] = {}
        self._written: dict[tuple[Any, ...], Tensor] = {}
        # The graph's own blocks are not held, so that it can use each of them again.
        self._allocated: set[int] = set()
        self._inside_operator = False

    @property
    def written(self) -> list[Tensor]:
        """The tensors that a replay changes: weights, the optimiser's state and the like."""
        return list(self._written.values())

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Note what the block uses. Some of our kernels go past torch's dispatcher."""
        with self, backends.watched(backends.Use(told=self._note_kernel)):
            yield

    def _note_kernel(self, *arguments: Any) -> None:
        if not self._inside_operator:
            self._hold(_on_device(arguments))

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, schema = kwargs or {}, operator._schema
        self._hold(_on_device((args, kwargs)))
        named = dict(zip((argument.name for argument in schema.arguments), args, strict=False))
        named |= kwargs
        for argument in schema.arguments:
            is_mutated = argument.alias_info and argument.alias_info.is_write
            if is_mutated or argument.name in STATISTICS:
                self._note_written(_on_device(named.get(argument.name)))
        self._inside_operator = True
        try:
            result = operator(*args, **kwargs)
        finally:
            self._inside_operator = False
        self._allocated.update(map(_block, _on_device(result)))
        return result

    def _hold(self, tensors: list[Tensor]) -> None:
        for tensor in tensors:
            if tensor.layout != torch.strided:
                self._held[_block(tensor)] = tensor
            elif _block(tensor) not in self._allocated:
                self._held[_block(tensor)] = tensor.untyped_storage()

    def _note_written(self, tensors: list[Tensor]) -> None:
        for tensor in tensors:
            if tensor.layout == torch.strided and _block(tensor) in self._held:
                self._written[tensor.data_ptr(), tensor.shape, tensor.stride()] = tensor.data


def _on_device(values: Any) -> list[Tensor]:
    return [value for value in tree_leaves(values) if isinstance(value, Tensor) and value.is_cuda]


def _block(tensor: Tensor) -> int:
    """Identify the tensor's memory, which its views share."""
    return tensor.untyped_storage()._cdata if tensor.layout == torch.strided else tensor._cdata
