"""Keeping what was lately computed from constant tensors, such as a graph's index."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from unified.kernels import modes

T = TypeVar("T")


class _Entry(NamedTuple):
    key: Hashable
    copies: tuple[Tensor, ...]
    result: Any


class Recent:
    """The latest results, each with a copy of the tensors that it was computed from.

    A write through `.data` or NumPy leaves no trace on a tensor, so tensors are compared entry by
    entry. It keeps `fewest` results, and up to `most` while their copies fit in `budget` bytes.
    """

    def __init__(self, fewest: int, most: int = 0, budget: int = 0) -> None:
        self._fewest, self._most, self._budget = fewest, max(fewest, most), budget
        self._entries: list[_Entry] = []

    def get(self, key: Hashable, tensors: Sequence[Tensor], compute: Callable[..., T]) -> T:
        """Return `compute(*copies)` for copies of these tensors, unless that is already known."""
        key = key, *((tensor.shape, tensor.dtype, tensor.device) for tensor in tensors)
        entries = self._entries  # another thread may replace the list, and never changes it
        for entry in entries:
            if entry.key == key and all(map(torch.equal, entry.copies, tensors)):
                break
        else:
            with modes.outside_modes():
                contiguous = torch.contiguous_format
                copies = tuple(tensor.clone(memory_format=contiguous) for tensor in tensors)
                entry = _Entry(key, copies, compute(*copies))
        self._entries = self._trimmed([entry, *(other for other in entries if other is not entry)])
        return entry.result

    def _trimmed(self, entries: list[_Entry]) -> list[_Entry]:
        size = 0
        for count, entry in enumerate(entries):
            size += sum(copy.nbytes for copy in entry.copies)
            if count == self._most or (count >= self._fewest and size > self._budget):
                return entries[:count]
        return entries


def is_comparable(tensor: Tensor) -> bool:
    """Say whether it is a constant that can be compared without waiting for a device."""
    is_plain = type(tensor) is Tensor and tensor.layout == torch.strided
    return is_plain and tensor.is_cpu and not (tensor.requires_grad or modes.tracked(tensor))
