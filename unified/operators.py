"""Sparse operators [target, source] of a graph, in float64, for the optimised route.

The dense route must not use these: agreement between the two would prove nothing.
"""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from unified.graph import Graph

NORMALIZATIONS = ("sym", "rw", None)


def _inverse(degree: np.ndarray) -> np.ndarray:
    return np.divide(1.0, degree, out=np.zeros_like(degree), where=degree > 0)


def _normalise(a: sp.csr_array, degree: np.ndarray) -> sp.csr_array:
    scale, entries = _inverse(np.sqrt(degree)), a.tocoo()
    # This grouping keeps a symmetric matrix symmetric to the last bit.
    values = entries.data * (scale[entries.row] * scale[entries.col])
    return sp.csr_array((values, entries.coords), shape=a.shape)


def neighbourhoods(graph: Graph) -> sp.csr_array:
    """Non-zero on each arc and on one loop per vertex, whatever the weights."""
    return graph.adjacency(weighted=False) + sp.eye_array(graph.num_vertices, format="csr")


def normalised_adjacency(graph: Graph, add_loops: bool) -> sp.csr_array:
    """D^-½ A D^-½ by in-degree; `add_loops` first gives a loop of weight 1 where there is none."""
    a = graph.adjacency()
    if add_loops:
        a = a + sp.diags_array(1.0 - graph.adjacency(weighted=False).diagonal())
    return _normalise(a, a.sum(1))


def laplacian(graph: Graph, normalization: str | None = "sym") -> sp.csr_array:
    """I − D^-½ A D^-½ ("sym"), I − A D⁻¹ ("rw") or D − A (None), as a SciPy array.

    Loops are removed first, and D is the out-degree.
    """
    check_normalization(normalization)
    a = graph.adjacency()
    a = a - sp.diags_array(a.diagonal())
    degree = a.sum(0)
    if normalization is None:
        return sp.csr_array(sp.diags_array(degree) - a)
    walk = _normalise(a, degree) if normalization == "sym" else a @ sp.diags_array(_inverse(degree))
    return sp.csr_array(sp.eye_array(graph.num_vertices) - walk)


def check_normalization(normalization: str | None) -> None:
    if normalization not in NORMALIZATIONS:
        raise ValueError(f"normalization must be 'sym', 'rw' or None, got {normalization!r}")
