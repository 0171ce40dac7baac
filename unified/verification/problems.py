"""What `verify` runs on: a layer with its input, the memory that it takes, and a part of it."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from unified.forms.base import Signal
from unified.graph import Graph
from unified.graph.sparse import Sparse
from unified.layer import Layer
from unified.verification.samples import select_rows, vertices_by_priority

LARGEST_PART = 512  # vertices
# With more slices than this, only the dense route holds a signal for each slice.
MOST_TERMS = 32


class Problem(NamedTuple):
    """A layer with its input. Its sizes count numbers, and are estimated from measured peaks."""

    layer: Layer
    x: Signal
    graph: Graph | None

    @property
    def arcs(self) -> int:
        """The number of arcs, with a loop on each vertex, times the number of signals."""
        graph, batch = self.graph, math.prod(self.x.shape[:-2])
        return batch * (graph.num_arcs + graph.num_vertices) if graph else 0

    @property
    def dense_size(self) -> int:
        """The size of the dense S."""
        return self.layer._dense_bytes(self.x, self.layer.slices) // self.x.dtype.itemsize

    @property
    def base_size(self) -> int:
        """The size of what any comparison holds: parameters, signals, operators and gradients."""
        layer, rows = self.layer, math.prod(self.x.shape[:-1])
        x_size = len(self.x.values) if isinstance(self.x, Sparse) else rows * layer.in_channels
        dense = 0 if layer._has_form else self.dense_size
        return (
            8 * (self.parameter_count + x_size + rows * layer.out_channels + self.arcs) + 4 * dense
        )

    @property
    def reference_size(self) -> int:
        """The further size of what the reference or a second order holds. Both need x dense."""
        layer, rows = self.layer, math.prod(self.x.shape[:-1])
        terms = layer.slices if self.graph and layer.slices <= MOST_TERMS else 1
        width = max(layer.in_channels, layer.out_channels * (1 if layer.fixed else terms))
        return 4 * self.arcs * max(width, layer._reference_per_arc) + width * (3 * terms + 4) * rows

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.layer.parameters())

    def copied(self, dtype: torch.dtype, x_gradient: bool = True) -> Problem:
        """Return a copy in this type and in eval mode, whose parameters need gradients.

        With `x_gradient`, x is made dense and needs one too.
        """
        layer = copy.deepcopy(self.layer).to(dtype).eval()
        _unfreeze(layer)
        x = detached(self.x, dtype)
        if x_gradient:
            x = x.to_dense().requires_grad_()
        return Problem(layer, x, self.graph and self.graph.to(x.device))

    def part(self, fits: Callable[[Problem], bool], max_vertices: int = LARGEST_PART) -> Problem:
        """Halve the problem until it fits, keeping whole neighbourhoods so that edges remain."""
        layer, x, graph = self
        if isinstance(x, Tensor) and x.dim() > 2:
            x = x.flatten(0, -3)[:2]
        graph = graph if graph and graph.num_vertices == x.shape[-2] else None
        order = vertices_by_priority(graph) if graph else np.arange(x.shape[-2])
        size = min(len(order), max_vertices)
        while True:
            if size < len(order):
                chosen = order
                subgraph = graph.subgraph(order[:size]) if graph else None
            else:  # the numbering stays, since a user's layer may be made for this graph
                chosen, subgraph = np.arange(size), graph
            smaller, vertices = layer._smaller(subgraph, size)
            part = Problem(smaller.to(x.device), select_rows(x, chosen[:vertices]), subgraph)
            if fits(part) or size == 1:
                smaller.order, smaller.backend = layer.order, layer.backend
                return part
            size //= 2


def detached(x: Signal, dtype: torch.dtype) -> Signal:
    """Return x in this type, outside the caller's graph of gradients. Copy it only if need be."""
    if not isinstance(x, Sparse):
        return x.detach().to(dtype, copy=x.is_inference())
    if x.rows.index.is_inference():
        x = copy.deepcopy(x.with_values(x.values.detach()))
    return x.with_values(x.values.detach().to(dtype, copy=x.values.is_inference()))


def _unfreeze(layer: Layer) -> None:
    """Make the frozen parameters need gradients.

    A fixed S may read a frozen parameter, so in such a layer only those of Θ and the bias do.
    """
    frozen = [p for p in layer.parameters() if p.is_floating_point() and not p.requires_grad]
    for parameter in frozen:
        parameter.requires_grad_()
    if layer.fixed and frozen:
        total = layer.theta.sum() + (0 if layer.bias is None else layer.bias.sum())
        gradients = torch.autograd.grad(total, frozen, allow_unused=True)
        for parameter, gradient in zip(frozen, gradients, strict=True):
            parameter.requires_grad_(gradient is not None)
