"""The base class of layers that put pointwise maps around Θ·S·x, perhaps several times over."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from unified import planner
from unified.contraction import contract
from unified.forms.base import Signal, project, vertex_major
from unified.graph import Graph
from unified.graph.sparse import Sparse
from unified.kernels.precision import without_autocast
from unified.layer import Layer, reset_children


class Route(NamedTuple):
    """The way that a block's linear steps are computed: by its form, or from its dense S.

    `step(h, bias, theta)` is Θ·S·h + bias for the block's own S and, by default, its own Θ.
    `through(layer, h)` applies a layer that it holds.
    """

    step: Callable[..., Tensor]
    through: Callable[[Layer, Tensor], Tensor]


class Block(Layer):
    """A layer whose `compose` puts pointwise maps around its Θ·S.

    The fast route and the dense one share `compose`, so only the layer's reference can check it.

    A block whose steps keep their width calls `keep_width`. If its input has another width, it
    then starts with a linear map.
    """

    in_the_middle = True
    # Whether it reads x₀, the input of a network's first block. That is x where none is given.
    reads_start: ClassVar[bool] = False
    entry: nn.Linear | None

    def __init__(self, in_channels: int, out_channels: int, **options: Any) -> None:
        super().__init__(in_channels, out_channels, **options)
        self.entry = None

    def keep_width(self, *shape: int) -> None:
        """Give `weight` this shape, for steps from `out_channels` to as many."""
        p, q = self.in_channels, self.out_channels
        self.entry = None if p == q else nn.Linear(p, q, bias=False)
        self.weight = nn.Parameter(torch.empty(shape))
        self._glorot(q, q)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        reset_children(self)

    def compose(self, route: Route, x: Any, start: Any) -> Tensor:
        """Compute the output from x and from x₀ (`start`). Both have been through `enter`."""
        raise NotImplementedError(f"{type(self).__name__} must define compose(route, x, start)")

    def enter(self, x: Signal) -> Tensor:
        """Return x as a dense tensor, after the linear map that `keep_width` may have added."""
        if self.entry is None:
            return x.to_dense()
        y = project(vertex_major(x), self.entry.weight.T, self.backend)
        return y.transpose(0, 1).reshape(*x.shape[:-1], self.out_channels)

    def forward(
        self,
        x: Signal,
        graph: Graph | Tensor | None = None,
        edge_weight: Tensor | None = None,
        *,
        x_0: Any = None,
        **named: Tensor | None,
    ) -> Tensor:
        graph = self._graph_of_call(x, graph, edge_weight, **named)
        x = self._checked(x, graph)
        if x_0 is not None:
            x_0 = self._checked(x_0, graph)
            if x_0.shape != x.shape:
                raise ValueError(f"x_0 must have the shape of x, {[*x.shape]}, got {[*x_0.shape]}")
        form, default_theta, _ = self._prepare(x, graph)

        def step(h: Tensor, bias: Tensor | None = None, theta: Tensor | None = None) -> Tensor:
            theta = default_theta if theta is None else theta
            shapes = planner.shapes_of(h, theta)
            order = planner.choose(form.work(shapes), shapes, self.order)
            return form.apply(theta, h, bias, order, self.backend)

        def through(layer: Layer, h: Tensor) -> Tensor:
            layer.backend = self.backend
            return layer(h, graph)

        with without_autocast(x.device.type):
            y = self._composed(Route(step, through), x, x_0)
        return y.contiguous() if isinstance(x, Sparse) or x.is_contiguous() else y

    def _composed(self, route: Route, x: Signal, start: Signal | None) -> Tensor:
        h = self.enter(x)
        return self.compose(route, h, h if start is None else self.enter(start))

    def _by_definition(self, x: Signal, graph: Graph | None) -> Tensor:
        s = self.materialize(x, graph)

        def step(h: Tensor, bias: Tensor | None = None, theta: Tensor | None = None) -> Tensor:
            y = contract(self.theta if theta is None else theta, s, h)
            return y if bias is None else y + bias

        def through(layer: Layer, h: Tensor) -> Tensor:
            return layer._by_definition(h, graph)

        return self._composed(Route(step, through), x, None)
