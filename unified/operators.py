"""A graph's operators as SciPy arrays [target, source] in float64.

They are defined in `unified.graph.weighting`, which the optimised route uses. A dense S must not be
built from them, because its agreement with that route would then prove nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable

import scipy.sparse as sp

from unified.graph import Graph, weighting
from unified.graph.sparse import Sparse
from unified.kernels import modes

NORMALIZATIONS = ("sym", "rw", None)


def neighbourhoods(graph: Graph) -> sp.csr_array:
    """Return a matrix that is non-zero on each arc and on the diagonal, whatever the weights."""
    return graph.adjacency(weighted=False) + sp.eye_array(graph.num_vertices, format="csr")


def normalised_adjacency(graph: Graph, add_loops: bool) -> sp.csr_array:
    """Return D^-½ A D^-½, where D is the in-degree.

    With `add_loops`, each vertex that has no loop is first given one of weight 1.
    """
    return _in_scipy(weighting.normalised, graph, add_loops)


def laplacian(graph: Graph, normalization: str | None = "sym") -> sp.csr_array:
    """Return the graph's Laplacian as a SciPy array.

    It is I − D^-½ A D^-½ ("sym"), I − A D⁻¹ ("rw") or D − A (None). Loops are removed first, and D
    is the out-degree.
    """
    check_normalization(normalization)
    return _in_scipy(weighting.laplacian, graph, normalization)


def check_normalization(normalization: str | None) -> None:
    if normalization not in NORMALIZATIONS:
        raise ValueError(f"normalization must be 'sym', 'rw' or None, got {normalization!r}")


def _in_scipy(build: Callable[..., Sparse], graph: Graph, option: Hashable) -> sp.csr_array:
    graph._require_constant_weights()
    with modes.lasting():
        matrix = build(graph.to("cpu"), option).to_scipy()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix
