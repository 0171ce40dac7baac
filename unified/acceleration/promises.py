"""The tensors that stand for expressions, and the call of `propagate` that they belong to."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from unified.acceleration.expressions import Expression
from unified.acceleration.lazy import Lazy, call_on_values
from unified.acceleration.wiring import Wiring
from unified.kernels import modes

ALREADY_USED = (
    "accelerate has already fused a use of this tensor of arcs, so a gradient by it would be "
    "incomplete: call retain_grad() on it before it is used, or run the plain model"
)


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
        # By its id, each tensor that was gathered from, and any copy that has been made of it.
        self._borrowed: dict[int, Tensor] = {}
        self._copies: dict[int, Tensor] = {}

    def takes(self, end: str, vertices: int) -> bool:
        """Say whether this end can have so many vertices, and if so hold it to that number."""
        return (
            self.wiring.fits(end, vertices) and self.vertices.setdefault(end, vertices) == vertices
        )

    def borrow(self, x: Tensor) -> None:
        self._borrowed[id(x)] = x

    def owned(self, tensor: Tensor) -> Tensor:
        """Return a tensor that autograd may save, in place of one that was gathered from.

        PyG saves only the gathered rows, so a caller may write to x, as in `x += conv(x)`.
        """
        if id(tensor) not in self._borrowed or not self.conditions.gradients:
            return tensor
        if id(tensor) not in self._copies:
            self._copies[id(tensor)] = tensor.clone()
        return self._copies[id(tensor)]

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
        if not storages.isdisjoint(map(modes.storage_of, self._borrowed.values())):
            self._copies = {}
        if not storages.isdisjoint(map(modes.storage_of, self._ends.values())):
            self._ends = {}


def _place_in_memory(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


class Promise(Lazy):
    """A tensor with a row for each arc, on its `axis`, that is known only as an `expression`.

    A view of another promise is built as a view of that one's value, so that a write to either
    shows in both.
    """

    propagation: Propagation
    axis: int
    # Whether a rule has computed something from its expression, and not from the tensor itself.
    is_used = False
    _held: _Held
    _view_of: tuple[Promise, Callable[[Tensor], Tensor]] | None = None

    @classmethod
    def of(cls, expression: Expression, propagation: Propagation, axis: int = 0) -> Promise:
        held, shape = _Held(expression, propagation.wiring, axis), list(expression.row)
        shape.insert(axis, propagation.wiring.count)
        tensors = held.tensors
        blank = functools.partial(cls.shaped, shape, tensors[0].dtype, tensors[0].device)
        is_recorded = torch.is_grad_enabled() and not modes.transformed()
        promise = _Linked.apply(blank, held, *tensors) if is_recorded else blank()
        vars(promise).update(_held=held, propagation=propagation, axis=axis)
        propagation.add(promise)
        return promise

    @property
    def expression(self) -> Expression:
        return self._held.expression

    @property
    def tensors(self) -> list[Tensor]:
        return self._held.tensors

    def own(self) -> None:
        """Make its expression safe to compute with: see `Propagation.owned`."""
        self._held.expression = self._held.with_tensors(map(self.propagation.owned, self.tensors))

    def mark_used(self) -> None:
        self.is_used = True
        if self._view_of:
            self._view_of[0].mark_used()

    def is_view_of(self, other: Promise) -> bool:
        return self._view_of is not None and self._view_of[0] is other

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
            self.own()
            return self._held.built(self.expression)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function in (Tensor.register_hook, Tensor.retain_grad, torch.autograd.grad):
            inputs = args[1] if function is torch.autograd.grad else args[:1]
            if any(isinstance(tensor, Promise) and tensor.is_used for tensor in inputs):
                raise RuntimeError(ALREADY_USED)
        return call_on_values(function, args, kwargs)


@dataclass
class _Held:
    """A promise's expression, where its place in autograd's graph can find it too."""

    expression: Expression
    wiring: Wiring
    axis: int

    @property
    def tensors(self) -> list[Tensor]:
        return [leaf for leaf in tree_leaves(self.expression) if isinstance(leaf, Tensor)]

    def with_tensors(self, tensors: Iterable[Tensor]) -> Expression:
        """Return the expression with these tensors in place of its own."""
        (leaves, structure), others = tree_flatten(self.expression), iter(tensors)
        leaves = [next(others) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        return tree_unflatten(leaves, structure)

    def built(self, expression: Expression) -> Tensor:
        value = expression.built(self.wiring)
        return (value.movedim(0, self.axis) if self.axis else value).contiguous()


class _Linked(torch.autograd.Function):
    """Gives a promise a place in autograd's graph.

    A user's `autograd.Function`, and compiled code, take the promise itself as their input, and no
    rule sees them. Only their gradients come this way.
    """

    @staticmethod
    def forward(ctx: Any, blank: Callable[[], Promise], held: _Held, *tensors: Tensor) -> Promise:
        ctx.held = held
        return blank()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        is_differentiated = torch.is_grad_enabled()
        with torch.enable_grad():
            # One of the tensors may depend on another, and aliases keep their gradients apart.
            aliases = [tensor.view_as(tensor) for tensor in ctx.held.tensors]
            value = ctx.held.built(ctx.held.with_tensors(aliases))
        wanted = [alias for alias in aliases if alias.requires_grad]
        gradients = iter(
            torch.autograd.grad(value, wanted, gradient, create_graph=is_differentiated)
        )
        return None, None, *(next(gradients) if alias.requires_grad else None for alias in aliases)
