"""Turning PyG's arguments into a graph, so that each `edge_index` is indexed only once.

A write through `.data` or NumPy leaves no trace on a tensor, so one that comes again is compared
with a copy, entry by entry. That costs about a hundredth of a layer.
"""

from __future__ import annotations

import collections
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from unified.graph.base import Graph
from unified.graph.checks import is_differentiable, require_untraced
from unified.kernels import modes

# A graph is cached while its tensor lives. The last few outlive theirs, unless they are large, so
# that an `edge_index` which is flipped or moved for each call is recognised too.
MAX_RECENT_GRAPHS = 4
MAX_RECENT_ARCS = 1 << 22
# The layers of a model may give one `edge_index` different weights or features.
MAX_VARIANTS = 2

Values = tuple[Tensor | None, ...]


@dataclass(eq=False)
class _Entry:
    """The graphs of one `edge_index`."""

    topology: Graph  # without any values
    # The values that came with it lately, the newest first, each with the graph that holds them.
    variants: tuple[tuple[Values, Graph], ...] = ()

    def matches(self, ends: Tensor, num_vertices: int) -> bool:
        graph = self.topology
        return graph.num_vertices == num_vertices and _equal(graph._arc_list.ends, ends)

    def graph_with(self, values: Values) -> Graph:
        """Return the graph with these constant values, which is built if they are new."""
        for earlier, graph in self.variants:
            if len(earlier) == len(values) and all(map(_equal, earlier, values)):
                return graph
        graph = self.topology._with_values(*values)
        copies = tuple(None if tensor is None else tensor.clone() for tensor in values)
        self.variants = ((copies, graph), *self.variants)[:MAX_VARIANTS]
        return graph


_by_tensor = WeakIdKeyDictionary()
_recent: collections.deque[_Entry] = collections.deque(maxlen=MAX_RECENT_GRAPHS)


def _equal(a: Tensor | None, b: Tensor | None) -> bool:
    if a is None or b is None:
        return a is b
    return a.device == b.device and a.dtype == b.dtype and torch.equal(a, b)


def _entry_of(edge_index: Tensor, num_vertices: int) -> _Entry:
    # PyG's `EdgeIndex` is a subclass of Tensor.
    ends = edge_index.as_tensor() if hasattr(edge_index, "as_tensor") else edge_index
    if ends.dtype == torch.int32:
        ends = ends.long()
    entry = _by_tensor.get(edge_index)
    if entry is not None and entry.matches(ends, num_vertices):
        return entry
    for entry in tuple(_recent):  # a copy, since another thread may add to it
        if entry.matches(ends, num_vertices):
            break
    else:
        entry = _Entry(Graph(ends, num_vertices, merge=False))
        if entry.topology.num_arcs <= MAX_RECENT_ARCS:
            _recent.appendleft(entry)
    _by_tensor[edge_index] = entry
    return entry


@torch.compiler.disable
def graph_of(edge_index: Tensor, num_vertices: int, *values: Any) -> Graph:
    """Return the graph of these arcs. `values` are its weight, features, types and parts."""
    for value in values:
        if not isinstance(value, Tensor | None):
            raise ValueError(f"what goes with an edge_index must be a tensor, got {value!r:.60}")
    require_untraced(edge_index, *values)
    with modes.outside_transforms():
        entry = _entry_of(edge_index, num_vertices)
    if all(tensor is None for tensor in values):
        return entry.topology
    if not (torch.is_grad_enabled() or modes.transformed()):
        values = tuple(None if tensor is None else tensor.detach() for tensor in values)
    if any(map(is_differentiable, values)):
        return entry.topology._with_values(*values)
    with modes.lasting():
        return entry.graph_with(values)
