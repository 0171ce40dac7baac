"""Where a graph's arcs come from, and the checks that they pass on the way in."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch.autograd import forward_ad

from unified.graph.sparse import entries_of
from unified.kernels import modes

Arcs = tuple[np.ndarray, int, np.ndarray]

# Operators have 32-bit indices, and may add one loop to each vertex.
MAX_ENTRIES = 2**31 - 1
# What a trace calls a tensor that is no input: one from outside, or a module's own.
CONSTANTS = ("prim::Constant", "prim::TracedAttr")


def _array(values: Any) -> np.ndarray:
    if not isinstance(values, torch.Tensor):
        return np.asarray(values)
    require_untraced(values)
    # NumPy has no bfloat16, and SciPy's sparse arrays no float16.
    narrow = values.is_floating_point() and values.element_size() < 4
    with modes.outside_transforms():
        return (values.float() if narrow else values).numpy(force=True)


def require_untraced(*tensors: torch.Tensor | None) -> None:
    """Refuse an input of `torch.jit.trace`, which would keep its first value for every call."""
    if not torch.jit.is_tracing():
        return
    in_trace = torch._C._get_value_trace  # type: ignore[attr-defined]
    for tensor in tensors:
        if tensor is not None and in_trace(tensor).node().kind() not in CONSTANTS:
            raise ValueError(
                "a trace holds its graph as a constant, so the arcs can't be among its inputs: "
                "make a Graph first, and trace lambda x: layer(x, graph)"
            )


def carries_gradient(values: Any) -> bool:
    """Whether a derivative would be lost, in either mode, if the values became a constant."""
    if not (isinstance(values, torch.Tensor) and values.is_floating_point()):
        return False
    if torch.is_grad_enabled() and modes.wants_gradient(values):
        return True
    return values.layout == torch.strided and forward_ad.unpack_dual(values).tangent is not None


def _require_constant(values: Any, name: str) -> None:
    if carries_gradient(values):
        raise ValueError(
            f"no gradient can reach the {name} that a Graph is made from: use detach(), or give "
            "the weights that are learned to Graph(edge_index, num_vertices, weight)"
        )


def ends_of(edge_index: Any, num_vertices: int) -> np.ndarray:
    """The checked `edge_index`."""
    if not isinstance(num_vertices, numbers.Integral) or num_vertices < 1:
        raise ValueError(f"num_vertices must be a positive integer, got {num_vertices!r}")
    ends = _array(edge_index)
    if ends.ndim != 2 or len(ends) != 2:
        raise ValueError(f"edge_index must have shape [2, arcs], got {list(ends.shape)}")
    if ends.size and ends.dtype.kind not in "iu":
        raise ValueError(f"edge_index must hold integers, got {ends.dtype}")
    if (count := ends.shape[1]) + int(num_vertices) > MAX_ENTRIES:
        raise ValueError(f"{num_vertices:,} vertices + {count:,} arcs is over {MAX_ENTRIES:,}")
    if count and not 0 <= ends.min() <= ends.max() < num_vertices:
        bad = ((ends < 0) | (ends >= num_vertices)).any(0)
        raise ValueError(f"{name(ends, bad)} is out of range: vertices are 0 to {num_vertices - 1}")
    return ends


def name(ends: np.ndarray, bad: np.ndarray) -> str:
    """Of the first arc that is marked."""
    at = bad.argmax()
    return f"edge {at} ({ends[0, at]} -> {ends[1, at]})"


def merge(edge_index: Any, num_vertices: int, weight: Any) -> sp.csr_array:
    """The checked arcs as a canonical matrix [source, target]."""
    ends = ends_of(edge_index, num_vertices)
    count = ends.shape[1]
    weights = np.ones(count) if weight is None else _array(weight)
    if weights.dtype.kind == "c":
        raise ValueError(f"weights must be real numbers, got {weights.dtype}")
    weights = weights.astype(np.float64)
    if weights.shape != (count,):
        raise ValueError(f"weight must have shape [{count}], got {list(weights.shape)}")
    if (bad := ~np.isfinite(weights) | (weights < 0)).any():
        raise ValueError(
            f"{name(ends, bad)} has weight {weights[bad][0]}: "
            "weights must be finite and not negative"
        )
    shape = (num_vertices, num_vertices)
    matrix = sp.coo_array((weights, tuple(ends.astype(np.int32))), shape=shape).tocsr()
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


def choose(vertices: Any, num_vertices: int) -> np.ndarray:
    """The checked numbers of some vertices, given as numbers or as a mask."""
    chosen = _array(vertices)
    if chosen.dtype == bool and chosen.shape == (num_vertices,):
        chosen = chosen.nonzero()[0]
    if (
        chosen.ndim != 1
        or chosen.dtype.kind not in "iu"
        or not 0 < len(np.unique(chosen)) == len(chosen)
        or not 0 <= chosen.min() <= chosen.max() < num_vertices
    ):
        raise ValueError(f"a subgraph needs distinct vertices among 0 to {num_vertices - 1}")
    return chosen


def from_matrix(matrix: sp.coo_array, rows: str) -> Arcs:
    if rows not in ("sources", "targets"):
        raise ValueError(f"rows must be 'sources' or 'targets', got {rows!r}")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"an adjacency matrix must be square, got {list(matrix.shape)}")
    ends = np.stack(matrix.coords)
    return (ends if rows == "sources" else ends[::-1]), matrix.shape[0], matrix.data


def sparse_to_scipy(matrix: Any) -> sp.coo_array:
    if hasattr(matrix, "to_torch_sparse_coo_tensor"):
        matrix = matrix.to_torch_sparse_coo_tensor()
    if not isinstance(matrix, torch.Tensor) or matrix.dim() != 2:
        raise ValueError(f"expected a sparse matrix from torch or torch-sparse, got {matrix!r}")
    entries = entries_of(matrix)
    _require_constant(entries.values(), "matrix")
    return sp.coo_array((_array(entries.values()), _array(entries.indices())), shape=matrix.shape)


def from_networkx(graph: Any, weight: str | None) -> Arcs:
    number = {node: i for i, node in enumerate(graph)}
    edges = [(number[u], number[v], data.get(weight, 1)) for u, v, data in graph.edges(data=True)]
    if not graph.is_directed():
        edges += [(v, u, w) for u, v, w in edges if u != v]
    table = np.array(edges, dtype=np.float64).reshape(-1, 3)
    return table[:, :2].T.astype(np.int64), len(number), table[:, 2]


def grid(height: int, width: int, neighbours: int) -> sp.csr_array:
    if min(height, width) < 1:
        raise ValueError(f"a grid needs a positive height and width, got {height} × {width}")
    if neighbours not in (4, 8):
        raise ValueError(f"a pixel has 4 or 8 neighbours, got {neighbours!r}")
    down, across = (sp.eye_array(n + 1, k=1).tocsr()[:n, :n] for n in (height, width))
    down, across = down + down.T, across + across.T
    matrix = sp.kronsum(across, down, format="csr")
    return matrix + sp.kron(down, across, format="csr") if neighbours == 8 else matrix


def nearest_neighbours(points: Any, k: int, metric: str) -> sp.csr_array:
    from sklearn.neighbors import kneighbors_graph

    _require_constant(points, "points")
    points = points if sp.issparse(points) else _array(points)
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
