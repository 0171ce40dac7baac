"""Where a graph's arcs come from: matrices, NetworkX, grids of pixels and nearest neighbours."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from unified.graph.checks import checked_ends, checked_weights, require_constant, to_numpy
from unified.graph.sparse import coalesced_entries

# What `Graph` takes: edge_index, num_vertices and weight.
GraphArguments = tuple[np.ndarray, int, np.ndarray]


def merge(edge_index: Any, num_vertices: int, weight: Any) -> sp.csr_array:
    """Check the arcs, and return them as a sorted matrix [source, target] with repeats summed."""
    ends = checked_ends(edge_index, num_vertices)
    weights = checked_weights(weight, ends)
    shape = (num_vertices, num_vertices)
    matrix = sp.coo_array((weights, tuple(ends.astype(np.int32, copy=False))), shape=shape).tocsr()
    with np.errstate(over="ignore"):
        total = matrix.data.sum()
    if not np.isfinite(total):
        raise ValueError("the weights are so large that their sum overflows: scale them down")
    return matrix


def require_nothing_to_merge(edge_index: Any, num_vertices: int, weight: torch.Tensor) -> None:
    """Check arcs whose weights carry a gradient, as `merge` does, and refuse a repeated one.

    A sum that was taken once would not follow the weights as they are trained.
    """
    if merge(edge_index, num_vertices, weight).nnz < len(weight):
        raise ValueError(
            "an arc is repeated, and weights that carry a gradient can't be merged: detach() them, "
            "use Graph(…, merge=False), or call the layer with edge_index and the weights"
        )


def from_matrix(matrix: sp.coo_array, rows: str) -> GraphArguments:
    """Read an adjacency matrix whose `rows` are the arcs' "sources" or their "targets"."""
    if rows not in ("sources", "targets"):
        raise ValueError(f"rows must be 'sources' or 'targets', got {rows!r}")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"an adjacency matrix must be square, got {list(matrix.shape)}")
    ends = np.stack(matrix.coords)
    if rows == "targets":
        ends = ends[::-1]
    return ends, matrix.shape[0], matrix.data


def sparse_to_scipy(matrix: Any) -> sp.coo_array:
    """Convert a matrix from torch or torch-sparse. One that carries a gradient is refused."""
    if hasattr(matrix, "to_torch_sparse_coo_tensor"):
        matrix = matrix.to_torch_sparse_coo_tensor()
    if not isinstance(matrix, torch.Tensor) or matrix.dim() != 2:
        raise ValueError(f"expected a sparse matrix from torch or torch-sparse, got {matrix!r}")
    entries = coalesced_entries(matrix)
    require_constant(entries.values(), "matrix")
    values, coordinates = to_numpy(entries.values()), to_numpy(entries.indices())
    return sp.coo_array((values, coordinates), shape=matrix.shape)


def from_networkx(graph: Any, weight: str | None) -> GraphArguments:
    """Read a NetworkX graph. An undirected edge becomes two arcs, and a loop becomes one."""
    number = {node: i for i, node in enumerate(graph)}
    edges = [(number[u], number[v], data.get(weight, 1)) for u, v, data in graph.edges(data=True)]
    if not graph.is_directed():
        edges += [(v, u, w) for u, v, w in edges if u != v]
    table = np.array(edges, dtype=np.float64).reshape(-1, 3)
    return table[:, :2].T.astype(np.int64), len(number), table[:, 2]


def grid(height: int, width: int, neighbours: int) -> sp.csr_array:
    """Return the adjacency matrix of `Graph.grid`."""
    if min(height, width) < 1:
        raise ValueError(f"a grid needs a positive height and width, got {height} × {width}")
    if neighbours not in (4, 8):
        raise ValueError(f"a pixel has 4 or 8 neighbours, got {neighbours!r}")
    down, across = _path(height), _path(width)
    matrix = sp.kronsum(across, down, format="csr")
    if neighbours == 8:
        matrix = matrix + sp.kron(down, across, format="csr")
    return matrix


def _path(length: int) -> sp.csr_array:
    # One vertex more, because SciPy refuses a diagonal that lies outside the matrix.
    forwards = sp.eye_array(length + 1, k=1).tocsr()[:length, :length]
    return forwards + forwards.T


def nearest_neighbours(points: Any, k: int, metric: str) -> sp.csr_array:
    """Return the adjacency matrix of `Graph.knn`."""
    from sklearn.neighbors import kneighbors_graph

    require_constant(points, "points")
    if not sp.issparse(points):
        points = to_numpy(points)
    if points.ndim != 2 or not 0 < k < points.shape[0]:
        raise ValueError(
            f"k nearest neighbours needs [points, coordinates] and 0 < k < points, "
            f"got shape {list(points.shape)} and k = {k}"
        )
    matrix = sp.csr_array(kneighbors_graph(points, k, mode="distance", metric=metric))
    distance = matrix.data.astype(np.float64)
    sigma = distance.reshape(-1, k).max(1).mean() or 1.0
    matrix.data = np.exp(-((distance / sigma) ** 2))
    return matrix.maximum(matrix.T)
