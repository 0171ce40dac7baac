"""The immutable graph, which owns every operator derived from it."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import hashlib
import operator
from collections.abc import Callable, Hashable
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from unified.changes.watch import Watch, watching_function
from unified.graph import arcs, checks, earlier_pickles
from unified.graph.arc_list import ArcList
from unified.graph.pattern import Arcs
from unified.graph.sparse import Sparse
from unified.kernels import modes
from unified.kernels.default_device import making_on

T = TypeVar("T")
Rows = Literal["sources", "targets"]

CPU = torch.device("cpu")
# A graph of at most this many listed arcs is most likely one batch of many.
MAX_BATCH_ARCS = 1 << 18


class LostGradient(ValueError):
    """Weights that carry a gradient were about to go through SciPy, which would lose it."""


class _EdgeAttributes(NamedTuple):
    """What `Graph.from_pyg` made of `edge_attr` and `edge_type`, for the layers that read them.

    Merging arcs would lose them, so those layers get a graph of the arcs as PyG lists them.
    """

    graph: Graph | None  # None if neither could be read
    errors: dict[str, str]  # why the "features" or the "types" could not be read

    def map(self, change: Callable[[Graph], Graph]) -> _EdgeAttributes:
        return self if self.graph is None else self._replace(graph=change(self.graph))


class Graph:
    """A weighted, directed graph on the vertices 0 … num_vertices − 1.

    `edge_index` is PyG's: row 0 holds sources and row 1 targets. Direction and loops are
    kept. Repeated arcs are merged by summing their weights, and arcs are sorted.

    With `features`, `types` or `merge=False`, the arcs stay as they are listed and count as they
    do in PyG, and weights and features get their gradient. `parts` makes it a batch: it gives
    each vertex the number of its graph.

    A listed arc that is repeated is two neighbours, and of several loops the last stands for all.
    Listed weights may be negative. Otherwise a negative or non-finite weight is refused. Weights
    that carry a gradient always get it, so their arcs stay in order and can't be merged.

    >>> Graph([[1, 0, 0], [0, 1, 1]], 2).weight.tolist()
    [2.0, 1.0]
    """

    # A graph is its arcs and, if it is a batch, the part of each vertex, which lies on the CPU.
    _arc_list: ArcList
    _parts: Tensor | None = None
    # Where it hands out its tensors, and all that has been derived from it.
    _device: torch.device
    _cache: dict[Hashable, Any]
    # Whether a derivative may be asked of its weights or features. It then caches nothing.
    _is_differentiable = False
    # The same listed arcs without values, whose cache serves every graph that has those arcs.
    _without_values: Graph | None = None
    _edge_attributes: _EdgeAttributes | None = None

    def __init__(
        self,
        edge_index: Any,
        num_vertices: int,
        weight: Any = None,
        *,
        features: Any = None,
        types: Any = None,
        parts: Any = None,
        merge: bool = True,
    ) -> None:
        self._device = edge_index.device if isinstance(edge_index, Tensor) else CPU
        self._cache = {}
        merge = merge and features is None and types is None
        if merge and checks.carries_gradient(weight):
            arcs.require_nothing_to_merge(edge_index, num_vertices, weight)
            merge = False
        if merge:
            self._arc_list = ArcList.merged(edge_index, num_vertices, weight)
        else:
            self._arc_list = ArcList.listed(edge_index, num_vertices)
            if any(values is not None for values in (weight, features, types)):
                self._set_values(copy.copy(self), weight, features, types)
        self._set_parts(parts)

    def _set_values(self, without_values: Graph, weight: Any, features: Any, types: Any) -> None:
        self._without_values = without_values
        self._arc_list = without_values._arc_list.with_values(weight, features, types)
        self._is_differentiable = self._arc_list.is_differentiable

    def _set_parts(self, parts: Any) -> None:
        parts = checks.checked_labels("parts", parts, self.num_vertices, "vertex")
        if parts is not None:
            with modes.outside_modes():
                parts, ends = parts.cpu(), self._arc_list.ends.cpu()
                crossing = parts[ends[0]] != parts[ends[1]]
                if crossing.any():
                    arc = checks.describe_first_arc(ends.numpy(), crossing.numpy())
                    raise ValueError(f"{arc} joins two graphs of the batch")
        self._parts = parts

    def _with_values(
        self, weight: Any = None, features: Any = None, types: Any = None, parts: Any = None
    ) -> Graph:
        """Put values on listed arcs that have none. The new graph shares this one's index."""
        graph = copy.copy(self)
        graph._set_values(self, weight, features, types)
        graph._set_parts(parts)
        return graph

    def _for_arc_input(self, arc_input: str) -> Graph:
        """Return the graph for a layer that reads the arcs' "weight", "features" or "types"."""
        attributes = self._edge_attributes
        if attributes is None or arc_input == "weight":
            return self
        if arc_input in attributes.errors:
            raise ValueError(attributes.errors[arc_input])
        return attributes.graph or self

    def _has(self, values: str) -> bool:
        """Say whether the arcs hold a "weight", "features" or "types"."""
        return getattr(self._arc_list, values) is not None

    @property
    def _is_merged(self) -> bool:
        return self._arc_list.is_merged

    @property
    def _merged(self) -> sp.csr_array:
        """The summed weights as a matrix [source, target]. Nothing may write to it."""
        return self.cached(_matrix)

    @property
    def _shape(self) -> Graph:
        """The graph that caches whatever depends only on the ends of the arcs."""
        return self._without_values or self

    @property
    def num_vertices(self) -> int:
        return self._arc_list.shape[0]

    @property
    def num_arcs(self) -> int:
        return self._arc_list.num_arcs

    @property
    def edge_index(self) -> Tensor:
        """The sources and targets, [2, arcs]. It is a copy, so a write leaves the graph alone."""
        return self._copy_of(_ends)

    @property
    def weight(self) -> Tensor:
        """The arcs' weights, [arcs], in float64. It is a copy, like `edge_index`."""
        return self._copy_of(_weights)

    @property
    def features(self) -> Tensor | None:
        """The arcs' features, [arcs, D], in float64, or None if they have none."""
        return self._copy_of(_features) if self._has("features") else None

    @property
    def types(self) -> Tensor | None:
        """The arcs' types, [arcs], as integers, or None if they have none."""
        return self._copy_of(_types) if self._has("types") else None

    @property
    def parts(self) -> Tensor | None:
        """For each vertex of a batch, the number of its graph. It is None for a single graph."""
        return None if self._parts is None else self._copy_of(_parts)

    def _copy_of(self, copy_to: Callable[[Graph, torch.device], Tensor]) -> Tensor:
        if self._device.type == "cpu":
            return copy_to(self, self._device)
        # A device keeps its own copy, because a step that copies from the host can't be captured.
        return self.cached(copy_to, self._device).clone()

    @property
    def is_undirected(self) -> bool:
        """Whether every arc has a reverse arc of the same weight."""
        return self.cached(_is_undirected)

    @property
    def fingerprint(self) -> str:
        """A SHA-256 of the vertex count, the arcs, their weights, and any features and types."""
        return self.cached(_fingerprint)

    def dense(self, *, weighted: bool = True) -> Tensor:
        """Return the adjacency matrix A [target, source] as a dense tensor in float64.

        Without `weighted` it counts each arc, even one of weight 0.
        """
        a = torch.zeros((self.num_vertices,) * 2, dtype=torch.float64, device=self._device)
        source, target = self.edge_index
        values = self.weight if weighted else a.new_ones(len(source))
        if self._is_differentiable:  # a transform can't write its values into a plain tensor
            return a.index_put((target, source), values, accumulate=True)
        return a.index_put_((target, source), values, accumulate=True)

    def adjacency(self, *, weighted: bool = True) -> sp.csr_array:
        """Return the same matrix as `dense`, as a new SciPy array."""
        if not (weighted or self._is_merged):  # an arc counts as often as it is listed
            return self._shape._merged.T.tocsr(copy=True)
        self._require_constant_weights()
        a = self._merged.T.tocsr(copy=True)
        if not weighted:
            a.data[:] = 1.0
        return a

    def _require_constant_weights(self) -> None:
        if self._is_differentiable and checks.is_differentiable(self._arc_list.weight):
            raise LostGradient(
                "a SciPy array can't carry the weights' gradient: use graph.arcs(), "
                "or detach() the weights"
            )

    def to(self, device: torch.device | str) -> Graph:
        """Return this graph, handing out its tensors on `device`. Layers don't need the call."""
        moved = copy.copy(self)
        moved._device, moved._cache = torch.device(device), self._cache
        if self._edge_attributes is not None:
            moved._edge_attributes = self._edge_attributes.map(lambda graph: graph.to(device))
        return moved

    def subgraph(self, vertices: Any) -> Graph:
        """Return the graph induced on `vertices`, which are renumbered in the order given."""
        chosen = checks.checked_vertices(vertices, self.num_vertices)
        parts = None if self._parts is None else self._parts[chosen]
        if self._is_merged:  # the matrix finds the chosen vertices' arcs without reading the others
            entries = sp.coo_array(self._merged[chosen][:, chosen])
            induced = Graph(*arcs.from_matrix(entries, "sources"), parts=parts)
        else:
            induced = _listed_subgraph(self, chosen, parts)
        if self._edge_attributes is not None:
            attributes = self._edge_attributes.map(lambda graph: graph.subgraph(chosen))
            induced._edge_attributes = attributes
        return induced

    def arcs(self, *, loops: bool = False, like: Tensor | Sparse | None = None) -> Arcs:
        """Return the arcs as the entries of a sparse matrix, with the type and device of `like`.

        With `loops`, each vertex has exactly one. They are indexed once.
        """
        if like is None:
            return self.cached(_weighted_arcs, loops, torch.float64, self._device)
        return self.cached(_weighted_arcs, loops, like.dtype, like.device)

    def operator(self, build: Callable[..., Any], *args: Hashable, like: Tensor | Sparse) -> Sparse:
        """Return the matrix `build(graph, *args)`, with the type and device of `like`.

        `build` gives a matrix [target, source], either SciPy's or `graph.arcs().matrix(…)`. It is
        cached for this function and these arguments, and built again when a variable that `build`
        reads changes.
        """
        key = (_operator, build, args, like.dtype, like.device)
        if not (self._is_differentiable or is_built_in(build) or torch.compiler.is_compiling()):
            self._rebuild_if_stale(key, build)
        return self.cached(*key)

    def _rebuild_if_stale(self, key: tuple[Any, ...], build: Callable[..., Any]) -> None:
        watch = self._cache.get((Watch, key))
        if watch is None or watch.changed():
            with watching_function(build) as watch:
                self._fill_cache(key)
            self._cache[Watch, key] = watch

    def cached(self, build: Callable[..., T], *args: Hashable) -> T:
        """Return `build(graph, *args)`, computed on first use.

        If the arcs' values carry a gradient, it is computed on each use.
        """
        if self._is_differentiable:
            return build(self, *args)
        key = (build, *args)
        if key not in self._cache:
            self._fill_cache(key)
        return self._cache[key]

    @torch.compiler.disable
    def _fill_cache(self, key: tuple[Any, ...]) -> None:
        build, *args = key
        with modes.outside_modes(), torch.no_grad():
            self._cache[key] = build(self, *args)

    def __getstate__(self) -> dict[str, Any]:
        """Leave the cache out of a pickle, and out of a copy."""
        return {**self.__dict__, "_cache": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        is_earlier = "_matrix" in state or "_listing" in state
        self.__dict__.update(earlier_pickles.graph_state(state) if is_earlier else state)

    def __repr__(self) -> str:
        return f"Graph({self.num_vertices} vertices, {self.num_arcs} arcs)"

    @classmethod
    def from_scipy(cls, matrix: Any, *, rows: Rows = "sources") -> Graph:
        """Build a graph from an adjacency matrix.

        As in SciPy and NetworkX, entry [i, j] is the arc i → j.
        """
        return cls(*arcs.from_matrix(sp.coo_array(matrix), rows))

    @classmethod
    def from_sparse(cls, matrix: Any, *, rows: Rows = "targets") -> Graph:
        """Build a graph from a torch sparse tensor or a torch-sparse `SparseTensor`.

        As in the `adj_t` that PyG's layers take, entry [j, i] is the arc i → j.
        """
        return cls(*arcs.from_matrix(arcs.sparse_to_scipy(matrix), rows))

    @classmethod
    def from_networkx(cls, graph: Any, *, weight: str | None = "weight") -> Graph:
        """Build a graph from a NetworkX graph.

        Vertices are numbered in the order of `graph.nodes`. A missing weight is 1.
        """
        return cls(*arcs.from_networkx(graph, weight))

    @classmethod
    def from_pyg(cls, data: Any) -> Graph:
        """Build a graph from a PyG `Data` or `Batch`.

        That has `edge_index` and perhaps `edge_weight`, or else `adj_t`. The graph remembers a
        batch's parts. `edge_attr` and `edge_type` go to the layers that read them.
        """
        has_edge_index = getattr(data, "edge_index", None) is not None
        if has_edge_index:
            graph = cls(data.edge_index, data.num_nodes, getattr(data, "edge_weight", None))
        elif getattr(data, "adj_t", None) is not None:
            graph = cls.from_sparse(data.adj_t)
        else:
            raise ValueError(f"{type(data).__name__} has neither edge_index nor adj_t")
        # `batch` may hold anything. A neighbour sampler's does not divide the graph, for one.
        with contextlib.suppress(ValueError, TypeError):
            graph._set_parts(getattr(data, "batch", None))
        if has_edge_index:
            graph._edge_attributes = cls._read_edge_attributes(data, graph._parts)
        return graph

    @classmethod
    def _read_edge_attributes(cls, data: Any, parts: Tensor | None) -> _EdgeAttributes | None:
        """Read `edge_attr` and `edge_type`. They may hold anything, so an error is only noted."""
        readable, errors = {}, {}
        for name, key in (("features", "edge_attr"), ("types", "edge_type")):
            values = getattr(data, key, None)
            if values is None:
                continue
            try:
                ArcList.listed(data.edge_index, data.num_nodes).with_values(**{name: values})
                readable[name] = values
            except (ValueError, TypeError) as error:
                errors[name] = f"the graph's {key} can't be read: {error}"
        if not readable:
            return _EdgeAttributes(None, errors) if errors else None
        weight = getattr(data, "edge_weight", None)
        graph = cls(data.edge_index, data.num_nodes, weight, parts=parts, **readable)
        return _EdgeAttributes(graph, errors)

    @classmethod
    def grid(cls, height: int, width: int, *, neighbours: int = 4) -> Graph:
        """Join each pixel of an image to its 4 or 8 neighbours, with weight 1.

        Pixels are numbered row by row.
        """
        return cls.from_scipy(arcs.grid(operator.index(height), operator.index(width), neighbours))

    @classmethod
    def knn(cls, points: Any, k: int, *, metric: str = "euclidean") -> Graph:
        """Join each row of `points` to its k nearest, both ways, with weight exp(−d²/σ²).

        σ is the mean distance to the k-th neighbour. Pass a table of samples for a graph
        between samples, and its transpose for a graph between features.
        """
        return cls.from_scipy(arcs.nearest_neighbours(points, k, metric))


def undirected_graph(ends: np.ndarray, num_vertices: int, weight: np.ndarray | None) -> Graph:
    """Build a graph with two arcs for each edge of `ends` [2, edges], and one for each loop.

    It is fastest if the edges are sorted and have their lower end first: each source then meets its
    targets in order, because the reverse arcs are put first.
    """
    apart = ends[0] != ends[1]
    ends = np.concatenate([ends.compress(apart, axis=1)[::-1], ends], axis=1)
    if weight is not None:
        weight = np.concatenate([weight[apart], weight])
    graph = Graph(ends, num_vertices, weight)
    if graph.num_arcs == ends.shape[1]:  # nothing was summed, so each reverse has the same weight
        graph._cache[(_is_undirected,)] = True
    return graph


def _listed_subgraph(graph: Graph, chosen: np.ndarray, parts: Tensor | None) -> Graph:
    arc_list = graph._arc_list
    new_number = np.full(graph.num_vertices, -1)
    new_number[chosen] = np.arange(len(chosen))
    ends = new_number[arc_list.ends.numpy(force=True)]
    inside = np.flatnonzero((ends >= 0).all(0))
    weight, features, types = (
        None if values is None else values[inside]
        for values in (arc_list.weight, arc_list.features, arc_list.types)
    )
    return Graph(
        ends[:, inside],
        len(chosen),
        weight,
        features=features,
        types=types,
        parts=parts,
        merge=False,
    )


def _matrix(graph: Graph) -> sp.csr_array:
    return graph._arc_list.to_matrix()


def _ends(graph: Graph, device: torch.device) -> Tensor:
    return graph._arc_list.ends.to(device, torch.long, copy=True)


def _weights(graph: Graph, device: torch.device) -> Tensor:
    if graph._arc_list.weight is None:
        return torch.ones(graph.num_arcs, dtype=torch.float64, device=device)
    return graph._arc_list.weight.to(device, torch.float64, copy=True)


def _features(graph: Graph, device: torch.device) -> Tensor:
    assert graph._arc_list.features is not None
    return graph._arc_list.features.to(device, torch.float64, copy=True)


def _types(graph: Graph, device: torch.device) -> Tensor:
    assert graph._arc_list.types is not None
    return graph._arc_list.types.to(device, copy=True)


def _parts(graph: Graph, device: torch.device) -> Tensor:
    assert graph._parts is not None
    return graph._parts.to(device, copy=True)


def _indexed_arcs(graph: Graph, loops: bool, device: torch.device) -> Arcs:
    """Index the arcs on the device if they lie there. Otherwise, move the CPU's index to it."""
    arc_list = graph._arc_list
    if device.type != "cpu" and arc_list.ends.device != device:
        return graph.cached(_indexed_arcs, loops, CPU).to(device)
    ends = arc_list.ends.to(device, torch.long)
    return Arcs.index(ends, arc_list.shape, loops, not arc_list.is_merged)


def _weighted_arcs(graph: Graph, loops: bool, dtype: torch.dtype, device: torch.device) -> Arcs:
    index = graph._shape.cached(_indexed_arcs, loops, device)
    if graph._has("weight"):
        weight = index.ordered(_weights(graph, device).to(dtype))
    elif dtype == index.weight.dtype:
        return index
    else:
        weight = torch.ones((), dtype=dtype, device=device).expand(len(index.place))
    return dataclasses.replace(index, weight=weight)


def is_built_in(build: Callable[..., Any]) -> bool:
    """Say whether the function is the library's own.

    The library's operators run on any device, and treat each graph of a batch as if it were alone.
    """
    return str(getattr(build, "__module__", "")).startswith("unified.")


def _is_small_batch_on(graph: Graph, device: torch.device) -> bool:
    """Say whether the graph is most likely one batch of many, with its arcs on this device."""
    if graph._is_merged:
        return False
    return graph.num_arcs <= MAX_BATCH_ARCS and graph._arc_list.ends.device == device


def _operator(
    graph: Graph,
    build: Callable[..., Any],
    args: tuple[Hashable, ...],
    dtype: torch.dtype,
    device: torch.device,
) -> Sparse:
    # An operator that serves a few products is built on the device. Any other is built on the CPU,
    # whose sums always have the same order.
    for_one_batch = _is_small_batch_on(graph, device) and is_built_in(build)
    build_device = device if graph._is_differentiable or for_one_batch else CPU
    with making_on(build_device):
        matrix = build(graph if graph._device == build_device else graph.to(build_device), *args)
    if not isinstance(matrix, Sparse):
        matrix = Sparse.from_scipy(matrix, dtype, device)
    elif graph._is_differentiable:
        return matrix.with_values(matrix.values.to(dtype))
    elif for_one_batch:
        return matrix.prepared_for_batch(dtype)
    else:
        matrix = matrix.prepared_for_reuse(dtype, device)
    if graph._is_merged and graph._parts is None:
        return matrix
    # Listed graphs and batches come and go, and would not repay a symmetric operator's eigenbasis.
    return dataclasses.replace(matrix, symmetric=False)


def _is_undirected(graph: Graph) -> bool:
    matrix = graph._merged
    return bool((matrix != matrix.T).nnz == 0)


def _fingerprint(graph: Graph) -> str:
    matrix = graph._merged
    digest = hashlib.sha256(matrix.indptr.astype("<i8").tobytes())
    digest.update(matrix.indices.astype("<i8").tobytes())
    digest.update(matrix.data.astype("<f8").tobytes())
    for values in (graph.features, graph.types):
        if values is not None:
            digest.update(graph.edge_index.numpy(force=True).astype("<i8").tobytes())
            digest.update(values.numpy(force=True).astype("<f8").tobytes())
    return digest.hexdigest()
