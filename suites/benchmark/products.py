"""Repeating only the sparse and dense products of some work, which no tuning could beat."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from unified.kernels import backends

SPARSE = ("product", "products", "sampled")
DENSE = ("aten::mm", "aten::addmm", "aten::addmm_", "aten::bmm")

Calls = list[Callable[[], object]]


class _DenseProducts(TorchDispatchMode):
    """A dispatch mode that adds each dense product to `calls`."""

    def __init__(self, calls: Calls) -> None:
        super().__init__()
        self.calls = calls

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op.name() in DENSE:
            left, right = args[-2:]  # the term that addmm adds is left out
            self.calls.append(functools.partial(torch.matmul, left.detach(), right.detach()))
        return op(*args, **(kwargs or {}))


def of(work: Callable[[], object]) -> Callable[[], None]:
    """Do the work once, and return a function that repeats its products on the same inputs."""
    calls: Calls = []

    def note(kernel: str, *arguments: Any) -> None:
        if kernel in SPARSE:
            calls.append(functools.partial(backends.run, kernel, *arguments))

    with backends.watched(backends.Use(told=note)), _DenseProducts(calls):
        work()

    @torch.no_grad()
    def repeat() -> None:
        for call in calls:
            call()

    return repeat
