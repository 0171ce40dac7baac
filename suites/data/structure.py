"""Make features from the graph, for data that has none."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from suites.core.notes import Note
from suites.data.dataset import Dataset
from unified import Graph

# In a graph with more vertices than this, they get no indicators.
MOST_INDICATORS = 5000


def of_one_graph(graph: Graph, notes: list[Note], any_edges: bool = False) -> sp.csr_array:
    """Return each vertex's one-hot degree and, in a small graph, an indicator of its own.

    The degree tells a vertex's role, and the indicator lets a model learn communities. `any_edges`
    is as for `degree_bins`. A note on these features is added to `notes`.
    """
    text = "there are no features: each vertex gets ⌊log₂(1 + degree)⌋, one-hot"
    blocks = [degree_marks(graph, degree_bins(graph, any_edges))]
    if graph.num_vertices <= MOST_INDICATORS:
        blocks.append(sp.eye_array(graph.num_vertices, format="csr"))
        text += ", and an indicator of its own"
    notes.append(Note("no_features", text))
    return sp.csr_array(sp.hstack(blocks), dtype=np.float32)


def for_other_edges(data: Dataset, graph: Graph) -> np.ndarray | sp.csr_array:
    """Return the data's structural features for another graph on its vertices, in the same form."""
    if data.task == "graph":
        return degrees(graph)[:, None].astype(np.float32)
    bins = degree_bins(data.graph, any_edges=data.task == "link")
    return sp.hstack([degree_marks(graph, bins), data.features[:, len(bins) :]], "csr", np.float32)


def degree_bins(graph: Graph, any_edges: bool) -> list[int]:
    """Return the bins that occur or, with `any_edges`, all that these vertices could have."""
    if any_edges:
        return list(range((graph.num_vertices + 1).bit_length()))
    return np.unique(graph.cached(_bin_of_each)).tolist()


def degree_marks(graph: Graph, bins: Sequence[int]) -> sp.csr_array:
    """Return [vertices, bins], with a 1 in the bin that is nearest to each vertex's own."""
    count = graph.num_vertices
    every_bin = np.arange(64)  # a degree has at most 64 bits
    nearest = np.abs(every_bin[:, None] - np.array(bins)).argmin(1)[graph.cached(_bin_of_each)]
    return sp.csr_array((np.ones(count), (np.arange(count), nearest)), (count, len(bins)))


def degrees(graph: Graph) -> np.ndarray:
    return np.bincount(graph.edge_index[1].numpy(), minlength=graph.num_vertices)


def _bin_of_each(graph: Graph) -> np.ndarray:
    return np.log2(degrees(graph) + 1).astype(np.int64)
