"""Features made from the graph, for data that has none."""

from __future__ import annotations

import numpy as np
import scipy.sparse as sp

from unified import Graph

MOST_INDICATORS = 5000


def of_one_graph(graph: Graph, notes: list[str], any_edges: bool = False) -> sp.csr_array:
    """Degree tells a vertex's role, and its own indicator lets a model learn communities.

    With `any_edges`, each degree that the vertices could have keeps its column.
    """
    count = graph.num_vertices
    bins = np.log2(degrees(graph) + 1).astype(np.int64)
    bins = bins if any_edges else np.unique(bins, return_inverse=True)[1]
    shape = (count, (count + 1).bit_length()) if any_edges else None
    blocks = [sp.csr_array((np.ones(count), (np.arange(count), bins)), shape)]
    note = "there are no features: each vertex gets ⌊log₂(1 + degree)⌋, one-hot"
    if count <= MOST_INDICATORS:
        blocks.append(sp.eye_array(count, format="csr"))
        note += ", and an indicator of its own"
    notes.append(note)
    return sp.csr_array(sp.hstack(blocks), dtype=np.float32)


def degrees(graph: Graph) -> np.ndarray:
    return np.diff(graph.adjacency().indptr)
