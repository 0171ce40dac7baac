"""From PyG's arguments to a graph, indexing each `edge_index` once.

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

from unified.graph.arcs import require_untraced
from unified.graph.base import Graph
from unified.graph.listing import is_live
from unified.kernels import modes

# A graph is kept while its tensor lives. The last few outlive theirs, unless they have more arcs
# than this, so that one which is flipped or moved for each call is recognised too.
RECENT, RECENT_ARCS = 4, 1 << 22


@dataclass(eq=False)
class _Seen:
    bare: Graph
    # With the values that came with it lately: the layers of a model may be given different ones.
    carrying: tuple[tuple[tuple[Tensor | None, ...], Graph], ...] = ()


_by_tensor = WeakIdKeyDictionary()
_recent: collections.deque[_Seen] = collections.deque(maxlen=RECENT)


def _same(a: Tensor | None, b: Tensor | None) -> bool:
    if a is None or b is None:
        return a is b
    return a.device == b.device and a.dtype == b.dtype and torch.equal(a, b)


def _find(edge_index: Tensor, vertices: int) -> _Seen:
    ends = getattr(edge_index, "as_tensor", lambda: edge_index)()  # PyG's EdgeIndex
    ends = ends.long() if ends.dtype == torch.int32 else ends
    for seen in (known := _by_tensor.get(edge_index), *_recent):
        listing = seen and seen.bare._listing
        if listing and seen.bare.num_vertices == vertices and _same(listing.ends, ends):
            break
    else:
        seen = _Seen(Graph(ends, vertices, merge=False))
        if seen.bare.num_arcs <= RECENT_ARCS:
            _recent.appendleft(seen)
    if seen is not known:
        _by_tensor[edge_index] = seen
    return seen


@torch.compiler.disable
def graph_of(edge_index: Tensor, vertices: int, *values: Any) -> Graph:
    """The graph of these arcs, with `values`: their weight, features and types, and the parts."""
    for one in values:
        if not isinstance(one, Tensor | None):
            raise ValueError(f"what goes with an edge_index must be a tensor, got {one!r:.60}")
    require_untraced(edge_index, *values)
    with modes.outside_transforms():
        seen = _find(edge_index, vertices)
    if all(one is None for one in values):
        return seen.bare
    if not (torch.is_grad_enabled() or modes.transformed()):
        values = tuple(one if one is None else one.detach() for one in values)
    if any(map(is_live, values)):
        return seen.bare._carrying(*values)
    with modes.lasting():
        for before, graph in seen.carrying:
            if len(before) == len(values) and all(map(_same, before, values)):
                return graph
        graph = seen.bare._carrying(*values)
        copies = tuple(None if one is None else one.clone() for one in values)
        seen.carrying = ((copies, graph), *seen.carrying[:1])
    return graph
