"""The immutable graph, which owns every operator derived from it."""

from __future__ import annotations

import copy
import hashlib
import operator
from collections.abc import Callable, Hashable
from typing import Any, Literal, TypeVar

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from unified import arcs
from unified.kernels import modes
from unified.sparse import Sparse

T = TypeVar("T")
Rows = Literal["sources", "targets"]


class Graph:
    """A weighted, directed graph on the vertices 0 … num_vertices − 1.

    `edge_index` is PyG's: row 0 holds sources and row 1 targets. Direction and loops are
    kept. Repeated arcs are merged by summing their weights, and arcs are sorted.

    >>> Graph([[1, 0, 0], [0, 1, 1]], 2).weight.tolist()
    [2.0, 1.0]
    """

    def __init__(self, edge_index: Any, num_vertices: int, weight: Any = None) -> None:
        self._matrix = arcs.merge(edge_index, num_vertices, weight)
        self._device = edge_index.device if isinstance(edge_index, Tensor) else torch.device("cpu")
        self._cache: dict[Hashable, Any] = {}

    @property
    def num_vertices(self) -> int:
        return int(self._matrix.shape[0])

    @property
    def num_arcs(self) -> int:
        return int(self._matrix.nnz)

    @property
    def edge_index(self) -> Tensor:
        """[2, arcs]. A copy: writing to it leaves the graph as it was."""
        return self._copy_of(_ends)

    @property
    def weight(self) -> Tensor:
        """[arcs], float64. A copy, like `edge_index`."""
        return self._copy_of(_weights)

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
        """A SHA-256 of the vertex count, the arcs and their weights."""
        return self.cached(_fingerprint)

    def dense(self, *, weighted: bool = True) -> Tensor:
        """A [target, source], float64. Unweighted, it is 1 on every arc, even one of weight 0."""
        a = torch.zeros(self._matrix.shape, dtype=torch.float64, device=self._device)
        source, target = self.edge_index
        a[target, source] = self.weight if weighted else a.new_ones(())
        return a

    def adjacency(self, *, weighted: bool = True) -> sp.csr_array:
        """The same matrix as `dense`, as a SciPy array of its own."""
        a = self._matrix.T.tocsr(copy=True)
        if not weighted:
            a.data[:] = 1.0
        return a

    def to(self, device: torch.device | str) -> Graph:
        """This graph, handing out its tensors on `device`. Layers don't need the call."""
        moved = copy.copy(self)
        moved._device, moved._cache = torch.device(device), self._cache
        return moved

    def subgraph(self, vertices: Any) -> Graph:
        """The graph induced on `vertices`, which are renumbered in the order given."""
        chosen = arcs.choose(vertices, self.num_vertices)
        return Graph.from_scipy(self._matrix[chosen][:, chosen])

    def operator(self, build: Callable[..., Any], *args: Hashable, like: Tensor | Sparse) -> Sparse:
        """`build(graph, *args)`, a SciPy matrix [target, source], in the type and place of `like`.

        It is built once and kept, so `build` must be a module-level function of its arguments.
        """
        return self.cached(_operator, build, args, like.dtype, like.device)

    def cached(self, build: Callable[..., T], *args: Hashable) -> T:
        """`build(graph, *args)`, computed on first use."""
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
        """From a `Data` with `edge_index` (and perhaps `edge_weight`), or with `adj_t`."""
        if getattr(data, "edge_index", None) is not None:
            return cls(data.edge_index, data.num_nodes, getattr(data, "edge_weight", None))
        if getattr(data, "adj_t", None) is not None:
            return cls.from_sparse(data.adj_t)
        raise ValueError(f"{type(data).__name__} has neither edge_index nor adj_t")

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


def _ends(graph: Graph, device: torch.device) -> Tensor:
    return torch.tensor(np.stack(graph._matrix.tocoo().coords), dtype=torch.long, device=device)


def _weights(graph: Graph, device: torch.device) -> Tensor:
    return torch.tensor(graph._matrix.data, device=device)


def _operator(
    graph: Graph,
    build: Callable[..., Any],
    args: tuple[Hashable, ...],
    dtype: torch.dtype,
    device: torch.device,
) -> Sparse:
    return Sparse.from_scipy(build(graph, *args), dtype, device)


def _is_undirected(graph: Graph) -> bool:
    return bool((graph._matrix != graph._matrix.T).nnz == 0)


def _fingerprint(graph: Graph) -> str:
    matrix = graph._matrix
    digest = hashlib.sha256(matrix.indptr.astype("<i8").tobytes())
    digest.update(matrix.indices.astype("<i8").tobytes())
    digest.update(matrix.data.astype("<f8").tobytes())
    return digest.hexdigest()
