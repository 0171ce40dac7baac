"""The immutable graph, which owns every operator derived from it."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import hashlib
import operator
from collections.abc import Callable, Hashable
from typing import Any, Literal, TypeVar

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from unified.changes.watch import Watch, watching_function
from unified.graph import arcs, checks
from unified.graph.listing import Listing
from unified.graph.pattern import Arcs
from unified.graph.sparse import Sparse
from unified.kernels import modes
from unified.kernels.default_device import making_on

T = TypeVar("T")
Rows = Literal["sources", "targets"]
BRIEF = 1 << 18  # arcs


class OffTape(ValueError):
    """Weights that carry a gradient were about to go through SciPy, which would lose it."""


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

    _listing: Listing | None = None
    _parts: Tensor | None = None
    # The same arcs with no values, which keeps their index for all the graphs made from it.
    _bare: Graph | None = None
    # For the layers that read the arcs' features, where the arcs here are merged.
    _described: Graph | None = None
    # Why such features or types could not be taken. Only a layer that reads them is told.
    _faults: dict[str, str] | None = None
    _live = False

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
        self._device = edge_index.device if isinstance(edge_index, Tensor) else torch.device("cpu")
        self._cache: dict[Hashable, Any] = {}
        merge = merge and features is None and types is None
        if merge and checks.carries_gradient(weight):
            arcs.require_nothing_to_merge(edge_index, num_vertices, weight)
            merge = False
        if merge:
            self._matrix = arcs.merge(edge_index, num_vertices, weight)
        else:
            self._listing, self._count = Listing.of(edge_index, num_vertices), int(num_vertices)
            if any(values is not None for values in (weight, features, types)):
                vars(self).update(vars(copy.copy(self)._carrying(weight, features, types)))
        self._divide(parts)

    def _divide(self, given: Any) -> None:
        if (
            parts := checks.checked_labels("parts", given, self.num_vertices, "vertex")
        ) is not None:
            with modes.lasting():
                parts, ends = parts.cpu(), self.edge_index.cpu()
                if (bad := parts[ends[0]] != parts[ends[1]]).any():
                    arc = checks.describe_first_arc(ends.numpy(), bad.numpy())
                    raise ValueError(f"{arc} joins two graphs of the batch")
        self._parts = parts

    def _carrying(
        self, weight: Any = None, features: Any = None, types: Any = None, parts: Any = None
    ) -> Graph:
        """These listed arcs with other values. They share one index."""
        assert self._listing is not None
        other = copy.copy(self)
        other._bare, other._listing = self, self._listing.carrying(weight, features, types)
        other._live = other._listing.live
        other._divide(parts)
        return other

    @property
    def _merged(self) -> sp.csr_array:
        """[source, target]."""
        return self.cached(_merge) if self._listing else self._matrix

    @property
    def _shape(self) -> Graph:
        """For what depends on the ends of the arcs alone."""
        return self._bare or self

    @property
    def num_vertices(self) -> int:
        return self._count if self._listing else int(self._matrix.shape[0])

    @property
    def num_arcs(self) -> int:
        return self._listing.ends.shape[1] if self._listing else int(self._matrix.nnz)

    @property
    def edge_index(self) -> Tensor:
        """[2, arcs]. A copy: writing to it leaves the graph as it was."""
        return self._copy_of(_ends)

    @property
    def weight(self) -> Tensor:
        """[arcs], float64. A copy, like `edge_index`."""
        return self._copy_of(_weights)

    @property
    def features(self) -> Tensor | None:
        """[arcs, D], float64, or None."""
        return self._copy_of(_features) if self._has("features") else None

    @property
    def types(self) -> Tensor | None:
        """[arcs], integers, or None."""
        return self._copy_of(_types) if self._has("types") else None

    @property
    def parts(self) -> Tensor | None:
        """For each vertex of a batch, the number of its graph. None for a single graph."""
        return None if self._parts is None else self._copy_of(_parts)

    def _has(self, values: str) -> bool:
        return getattr(self._listing, values, None) is not None

    def _copy_of(self, build: Callable[[Graph, torch.device], Tensor]) -> Tensor:
        # A device keeps its own, because a step that copies from the host can't be captured.
        on_host = self._device.type == "cpu"
        return build(self, self._device) if on_host else self.cached(build, self._device).clone()

    @property
    def is_undirected(self) -> bool:
        """Whether every arc has a reverse arc of the same weight."""
        return self.cached(_is_undirected)

    @property
    def fingerprint(self) -> str:
        """A SHA-256 of the vertex count, the arcs, their weights, and any features and types."""
        return self.cached(_fingerprint)

    def dense(self, *, weighted: bool = True) -> Tensor:
        """A [target, source], float64. Unweighted, it counts each arc, even one of weight 0."""
        a = torch.zeros((self.num_vertices,) * 2, dtype=torch.float64, device=self._device)
        source, target = self.edge_index
        values = self.weight if weighted else a.new_ones(len(source))
        if self._live:
            return a.index_put((target, source), values, accumulate=True)
        return a.index_put_((target, source), values, accumulate=True)

    def adjacency(self, *, weighted: bool = True) -> sp.csr_array:
        """The same matrix as `dense`, as a SciPy array of its own."""
        if self._listing and not weighted:
            return self._shape._merged.T.tocsr(copy=True)
        self._require_constant_weights()
        a = self._merged.T.tocsr(copy=True)
        if not weighted:
            a.data[:] = 1.0
        return a

    def _require_constant_weights(self) -> None:
        if self._live and checks.is_differentiable(getattr(self._listing, "weight", None)):
            raise OffTape(
                "a SciPy array can't carry the weights' gradient: use graph.arcs(), "
                "or detach() the weights"
            )

    def to(self, device: torch.device | str) -> Graph:
        """This graph, handing out its tensors on `device`. Layers don't need the call."""
        moved = copy.copy(self)
        moved._device, moved._cache = torch.device(device), self._cache
        moved._described = self._described and self._described.to(device)
        return moved

    def subgraph(self, vertices: Any) -> Graph:
        """The graph induced on `vertices`, which are renumbered in the order given."""
        chosen = checks.checked_vertices(vertices, self.num_vertices)
        parts = None if self._parts is None else self._parts[chosen]
        if self._listing:
            number = np.full(self._count, -1)
            number[chosen] = np.arange(len(chosen))
            ends = number[self._listing.ends.numpy(force=True)]
            inside = np.flatnonzero((ends >= 0).all(0))
            weight, features, types = (v if v is None else v[inside] for v in self._listing[1:])
            values = {"features": features, "types": types, "parts": parts}
            graph = Graph(ends[:, inside], len(chosen), weight, merge=False, **values)
        else:
            entries = sp.coo_array(self._matrix[chosen][:, chosen])
            graph = Graph(*arcs.from_matrix(entries, "sources"), parts=parts)
        graph._described = self._described and self._described.subgraph(chosen)
        return graph

    def arcs(self, *, loops: bool = False, like: Tensor | Sparse | None = None) -> Arcs:
        """The arcs as the entries of a sparse matrix, in the type and place of `like`.

        With `loops`, each vertex has exactly one. They are indexed once.
        """
        place = (torch.float64, self._device) if like is None else (like.dtype, like.device)
        return self.cached(_arcs, loops, *place)

    def operator(self, build: Callable[..., Any], *args: Hashable, like: Tensor | Sparse) -> Sparse:
        """`build(graph, *args)`, a matrix [target, source], in the type and place of `like`.

        It is SciPy's, or `graph.arcs().matrix(…)`. It is kept for this function and these
        arguments, and built again when a variable that `build` reads changes.
        """
        key = (_operator, build, args, like.dtype, like.device)
        if not (self._live or is_built_in(build) or torch.compiler.is_compiling()):
            self._refresh(key, build)
        return self.cached(*key)

    def _refresh(self, key: tuple[Any, ...], build: Callable[..., Any]) -> None:
        watch = self._cache.get((Watch, key))
        if watch is None or watch.changed():
            with watching_function(build) as watch:
                self._fill(key)
            self._cache[Watch, key] = watch

    def cached(self, build: Callable[..., T], *args: Hashable) -> T:
        """`build(graph, *args)`, computed on first use; on each, if the arcs carry a gradient."""
        if self._live:
            return build(self, *args)
        key = (build, *args)
        if key not in self._cache:
            self._fill(key)
        return self._cache[key]

    @torch.compiler.disable
    def _fill(self, key: tuple[Any, ...]) -> None:
        with modes.lasting(), torch.no_grad():
            self._cache[key] = key[0](self, *key[1:])

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cache": {}}

    def __repr__(self) -> str:
        return f"Graph({self.num_vertices} vertices, {self.num_arcs} arcs)"

    @classmethod
    def from_scipy(cls, matrix: Any, *, rows: Rows = "sources") -> Graph:
        """From an adjacency matrix. As in SciPy and NetworkX, entry [i, j] is the arc i → j."""
        return cls(*arcs.from_matrix(sp.coo_array(matrix), rows))

    @classmethod
    def from_sparse(cls, matrix: Any, *, rows: Rows = "targets") -> Graph:
        """From a torch sparse tensor or a torch-sparse `SparseTensor`.

        As in the `adj_t` that PyG's layers take, entry [j, i] is the arc i → j.
        """
        return cls(*arcs.from_matrix(arcs.sparse_to_scipy(matrix), rows))

    @classmethod
    def from_networkx(cls, graph: Any, *, weight: str | None = "weight") -> Graph:
        """Vertices are numbered in the order of `graph.nodes`. A missing weight is 1."""
        return cls(*arcs.from_networkx(graph, weight))

    @classmethod
    def from_pyg(cls, data: Any) -> Graph:
        """From a `Data` or `Batch` with `edge_index` and perhaps `edge_weight`, or with `adj_t`.

        It remembers a batch's parts. `edge_attr` and `edge_type` go to the layers that read them.
        """
        if getattr(data, "edge_index", None) is not None:
            given = data.edge_index, data.num_nodes, getattr(data, "edge_weight", None)
            graph = cls(*given)
        elif getattr(data, "adj_t", None) is not None:
            given, graph = None, cls.from_sparse(data.adj_t)
        else:
            raise ValueError(f"{type(data).__name__} has neither edge_index nor adj_t")
        # These names may hold anything: a neighbour sampler's `batch` is no division, for one.
        with contextlib.suppress(ValueError, TypeError):
            graph._divide(getattr(data, "batch", None))
        values, graph._faults = {}, {}
        for name, key in (("features", "edge_attr"), ("types", "edge_type")):
            if given and (found := getattr(data, key, None)) is not None:
                try:
                    cls(*given[:2], **{name: found})
                    values[name] = found
                except (ValueError, TypeError) as error:
                    graph._faults[name] = f"the graph's {key} can't be read: {error}"
        if given and values:
            graph._described = cls(*given, parts=graph._parts, **values)
        return graph

    @classmethod
    def grid(cls, height: int, width: int, *, neighbours: int = 4) -> Graph:
        """Pixels, row by row, joined to their 4 or 8 neighbours with weight 1."""
        return cls.from_scipy(arcs.grid(operator.index(height), operator.index(width), neighbours))

    @classmethod
    def knn(cls, points: Any, k: int, *, metric: str = "euclidean") -> Graph:
        """Each row of `points` joined to its k nearest, both ways, with weight exp(−d²/σ²).

        σ is the mean distance to the k-th neighbour. Pass a table of samples for a graph
        between samples, and its transpose for a graph between features.
        """
        return cls.from_scipy(arcs.nearest_neighbours(points, k, metric))


def _merge(graph: Any) -> sp.csr_array:
    ends, weight = graph._listing[:2]
    return arcs.merge(ends, graph._count, None if weight is None else weight.detach())


def _ends(graph: Graph, device: torch.device) -> Tensor:
    if graph._listing:
        return graph._listing.ends.to(device, copy=True)
    return torch.tensor(np.stack(graph._matrix.tocoo().coords), dtype=torch.long, device=device)


def _weights(graph: Graph, device: torch.device) -> Tensor:
    if not graph._listing:
        return torch.tensor(graph._matrix.data, device=device)
    if graph._listing.weight is None:
        return torch.ones(graph.num_arcs, dtype=torch.float64, device=device)
    return graph._listing.weight.to(device, torch.float64, copy=True)


def _features(graph: Any, device: torch.device) -> Tensor:
    return graph._listing.features.to(device, torch.float64, copy=True)


def _types(graph: Any, device: torch.device) -> Tensor:
    return graph._listing.types.to(device, copy=True)


def _parts(graph: Any, device: torch.device) -> Tensor:
    return graph._parts.to(device, copy=True)


def _index(graph: Graph, loops: bool, device: torch.device) -> Arcs:
    if graph._listing and graph._listing.ends.device == device:
        return Arcs.index(graph._listing.ends, (graph.num_vertices,) * 2, loops, True)
    if device.type != "cpu":
        return graph.cached(_index, loops, torch.device("cpu")).to(device)
    return Arcs.index(_ends(graph, device), (graph.num_vertices,) * 2, loops, bool(graph._listing))


def _arcs(graph: Graph, loops: bool, dtype: torch.dtype, device: torch.device) -> Arcs:
    index = graph._shape.cached(_index, loops, device)
    if graph._has("weight") or (not graph._listing and (graph._matrix.data != 1).any()):
        weight = index.ordered(_weights(graph, device).to(dtype))
    elif dtype == index.weight.dtype:
        return index
    else:
        weight = torch.ones((), dtype=dtype, device=device).expand(len(index.place))
    return dataclasses.replace(index, weight=weight)


def is_built_in(build: Callable[..., Any]) -> bool:
    """The library's operators run on any device, and treat each graph of a batch as if alone."""
    return str(getattr(build, "__module__", "")).startswith("unified.")


def _operator(
    graph: Graph,
    build: Callable[..., Any],
    args: tuple[Hashable, ...],
    dtype: torch.dtype,
    device: torch.device,
) -> Sparse:
    # A small listed graph is most likely one batch of many, and has its operators made where it is.
    brief = graph._listing and graph.num_arcs <= BRIEF and graph._listing.ends.device == device
    brief = brief and is_built_in(build)
    # Any other constant is made on the CPU, whose sums have one order.
    where = device if graph._live or brief else torch.device("cpu")
    with making_on(where):
        matrix = build(graph if graph._device == where else graph.to(where), *args)
    if not isinstance(matrix, Sparse):
        matrix = Sparse.from_scipy(matrix, dtype, device)
    elif graph._live:
        return matrix.with_values(matrix.values.to(dtype))
    elif brief:
        return matrix.prepared_for_batch(dtype)
    else:
        matrix = matrix.prepared_for_reuse(dtype, device)
    # These graphs come and go, and would not repay the eigenbasis of a symmetric operator.
    passing = graph._listing or graph._parts is not None
    return dataclasses.replace(matrix, symmetric=False) if passing else matrix


def _is_undirected(graph: Graph) -> bool:
    return bool((graph._merged != graph._merged.T).nnz == 0)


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
