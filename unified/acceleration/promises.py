"""The tensors that stand for expressions, and the call of `propagate` that they belong to."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from unified.acceleration.expressions import Expression
from unified.acceleration.lazy import Lazy
from unified.acceleration.wiring import Wiring
from unified.kernels import modes


class Propagation:
    """One call of `propagate` or of `edge_updater`. Only its own promises combine.

    `vertices` has the number of rows that were gathered from at each end. `widest` is the most
    numbers for each arc that any of its promises was built with, and the operation that did it.
    """

    def __init__(self, wiring: Wiring, ends: dict[str, Tensor], conditions: modes.Conditions):
        self.wiring, self.conditions = wiring, conditions
        self.vertices: dict[str, int] = {}
        self.widest = 0, ""
        self.is_fused = False
        self._ends = ends
        self._promises: list[weakref.ref[Promise]] = []

    def end_of(self, index: Any) -> str | None:
        """Return the end of the arcs that `index` lists, if it is a row of the `edge_index`."""
        if hasattr(index, "as_tensor"):  # PyG's Index
            index = index.as_tensor()
        if type(index) is Tensor and not modes.tracked(index):
            for end, row in self._ends.items():
                if _place_in_memory(index) == _place_in_memory(row):
                    return end
        return None

    def add(self, promise: Promise) -> None:
        self._promises.append(weakref.ref(promise))

    def open_promises(self) -> list[Promise]:
        """Return its promises that are not built, and that something still refers to."""
        alive = (reference() for reference in self._promises)
        return [promise for promise in alive if promise is not None and not promise.is_built]

    def before_write(self, storages: set[int]) -> None:
        """Build each promise that depends on memory which is about to change."""
        for promise in self.open_promises():
            if not storages.isdisjoint(map(modes.storage_of, promise.tensors)):
                promise.built("a write to one of its inputs")
        if not storages.isdisjoint(map(modes.storage_of, self._ends.values())):
            self._ends = {}


def _place_in_memory(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


class Promise(Lazy):
    """A tensor with a row for each arc, on its `axis`, that is known only as an `expression`.

    A view of another promise is built as a view of that one's value, so that a write to either
    shows in both.
    """

    expression: Expression
    propagation: Propagation
    axis: int
    tensors: list[Tensor]
    _view_of: tuple[Promise, Callable[[Tensor], Tensor]] | None = None

    @classmethod
    def of(cls, expression: Expression, propagation: Propagation, axis: int = 0) -> Promise:
        tensors = [leaf for leaf in tree_flatten(expression)[0] if isinstance(leaf, Tensor)]
        shape = list(expression.row)
        shape.insert(axis, propagation.wiring.count)
        blank = functools.partial(cls.shaped, shape, tensors[0].dtype, tensors[0].device)
        if torch.is_grad_enabled() and not modes.transformed():
            build = functools.partial(_built_from, expression, propagation.wiring, axis)
            promise = _Linked.apply(blank, build, *tensors)
        else:
            promise = blank()
        vars(promise).update(
            expression=expression, propagation=propagation, axis=axis, tensors=tensors
        )
        propagation.add(promise)
        return promise

    def viewed(self, expression: Expression, view: Callable[[Tensor], Tensor]) -> Promise:
        """Return the promise of `view(self)`, which has this expression."""
        promise = Promise.of(expression, self.propagation)
        promise._view_of = self, view
        return promise

    @property
    def is_built(self) -> bool:
        return super().is_built or (self._view_of is not None and self._view_of[0].is_built)

    def _build(self, cause: str) -> Tensor:
        propagation = self.propagation
        with propagation.conditions.restored():
            if self._view_of:
                base, view = self._view_of
                return view(base.built(cause))
            if self.expression.width > propagation.widest[0]:
                propagation.widest = self.expression.width, cause
            return _built(self.expression, propagation.wiring, self.axis)


def _built(expression: Expression, wiring: Wiring, axis: int) -> Tensor:
    value = expression.built(wiring)
    return (value.movedim(0, axis) if axis else value).contiguous()


def _built_from(expression: Expression, wiring: Wiring, axis: int, tensors: list[Tensor]) -> Tensor:
    """Build the expression with these tensors in place of its own."""
    (leaves, structure), others = tree_flatten(expression), iter(tensors)
    leaves = [next(others) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
    return _built(tree_unflatten(leaves, structure), wiring, axis)


class _Linked(torch.autograd.Function):
    """Gives a promise a place in autograd's graph.

    A user's `autograd.Function`, and compiled code, take the promise itself as their input, and no
    rule sees them. Only their gradients come this way.
    """

    @staticmethod
    def forward(ctx: Any, blank: Callable[[], Promise], build: Any, *tensors: Tensor) -> Promise:
        ctx.build, ctx.tensors = build, tensors
        return blank()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        is_differentiated = torch.is_grad_enabled()
        with torch.enable_grad():
            # One of the tensors may depend on another, and aliases keep their gradients apart.
            aliases = [tensor.view_as(tensor) for tensor in ctx.tensors]
            value = ctx.build(aliases)
        wanted = [alias for alias in aliases if alias.requires_grad]
        gradients = iter(
            torch.autograd.grad(value, wanted, gradient, create_graph=is_differentiated)
        )
        return None, None, *(next(gradients) if alias.requires_grad else None for alias in aliases)
